"""Loads the worker into every Python process that a checked program starts.

pallint puts this folder, and nothing else of its own, on PYTHONPATH. The worker is imported under
a private name, so it cannot clash with a pallint that the project has installed.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_pallint_worker"


def _load_worker() -> None:
    init = os.path.join(os.path.dirname(_HERE), "__init__.py")
    spec = importlib.util.spec_from_file_location(_PACKAGE, init)
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(_PACKAGE + ".lifetime").install(os.environ["PALLINT_REQUEST"])


def _run_shadowed_module() -> None:
    others = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.path.exists(os.environ.get("PALLINT_REQUEST", "")) and sys.hexversion >= 0x030B0000:
    _load_worker()
_run_shadowed_module()
