"""What each of JAX's primitives means: one row for each, which emits ops.

Each file here defines `ROWS`, and is found by itself. Its rows take the place of those in `pure`.
"""

import importlib
import pkgutil

from ..decoder import Row
from .pure import otherwise

_FILES = sorted((each.name for each in pkgutil.iter_modules(__path__)), key="pure".__ne__)
ROWS: dict[str, Row] = {
    primitive: row
    for name in _FILES
    for primitive, row in importlib.import_module(f".{name}", __name__).ROWS.items()
}

__all__ = ["ROWS", "otherwise"]
