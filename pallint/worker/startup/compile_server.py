"""Starts the worker's compiling process, in an interpreter that may not have pallint."""

import importlib
import importlib.util
import os
import sys

_PACKAGE = "_pallint_worker"
_INIT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "__init__.py")

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location(_PACKAGE, _INIT)
    assert spec is not None
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{_PACKAGE}.build.topologies").serve()
