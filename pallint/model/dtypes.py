"""Element types, by their NumPy names."""

import re

from pallint.model.graph import Array, Record, Ref
from pallint.model.values import Const, Kind, Number, Symbol, Value

_DTYPE = re.compile(r"bool|(?:b?float|u?int|complex)(\d+)(?:_e\dm\d\w*)?")
_BUILTINS = {"builtins.int": "int64", "builtins.float": "float64", "builtins.bool": "bool"}


def named_dtype(value: Value | None) -> str | None:
    """The dtype that `jnp.float32`, `"float32"` or `jnp.dtype(...)` names."""
    if type(value) is Record and value.call.name in ("jnp.dtype", "np.dtype"):
        return named_dtype(value.call.value(0))
    if type(value) is Symbol:
        module, _, name = value.name.rpartition(".")
        name = name.rstrip("_") if module in ("jnp", "np") else _BUILTINS.get(value.name, "")
    else:
        name = value.value if type(value) is Const and isinstance(value.value, str) else ""
    return name if _DTYPE.fullmatch(name) else None


def effective(dtype: str | None) -> str | None:
    """Returns the dtype, or None for a 64-bit one, whose width depends on `jax_enable_x64`."""
    return None if dtype is None or dtype.endswith(("64", "128")) else dtype


def kind_of(dtype: str | None) -> Kind | None:
    if dtype is None or dtype.startswith("complex"):
        return None
    return "bool" if dtype == "bool" else "float" if "float" in dtype else "int"


def bits(dtype: str) -> int:
    match = _DTYPE.fullmatch(dtype)
    return int(match[1]) if match and match[1] else 8


def dtype_of(value: Value | None) -> str | None:
    """The dtype of an array, a ref, or a declaration such as `ShapeDtypeStruct`."""
    if isinstance(value, Array | Ref):
        return value.dtype
    return effective(named_dtype(value.call.value("dtype"))) if type(value) is Record else None


def promoted_kind(first: Kind | None, second: Kind | None) -> Kind | None:
    if "float" in (first, second):
        return "float"
    if first is None or second is None:
        return None
    return "bool" if first == second == "bool" else "int"


def promoted_dtype(first: Value, second: Value) -> str | None:
    """The dtype of `first + second`, where JAX's promotion rules leave no doubt."""
    for array, other in ((first, second), (second, first)):
        if type(array) is not Array or array.dtype is None:
            continue
        if isinstance(other, Const | Number):
            keeps = other.kind and promoted_kind(array.kind, other.kind) == array.kind
            return array.dtype if keeps else None
        if type(other) is Array and other.dtype and _absorbs(array.dtype, other.dtype):
            return array.dtype
    return None


def _absorbs(wide: str, narrow: str) -> bool:
    if narrow in (wide, "bool"):
        return True
    if wide == "float32":
        return narrow in ("bfloat16", "float16") or kind_of(narrow) == "int"
    if wide in ("bfloat16", "float16"):
        return kind_of(narrow) == "int"
    return wide == "int32" and narrow in ("int8", "int16", "uint8", "uint16")
