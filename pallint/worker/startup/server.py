"""Runs `serve` of the named module of the worker, in an interpreter that may not have pallint."""

import importlib
import importlib.util
import os
import sys

_INIT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "__init__.py")

if __name__ == "__main__":
    package = sys.argv[1].rsplit(".", 2)[0]
    spec = importlib.util.spec_from_file_location(package, _INIT)
    assert spec is not None
    sys.modules[package] = importlib.util.module_from_spec(spec)
    importlib.import_module(sys.argv[1]).serve()
