"""The arrays behind JAX's values, and the ways in which Python gets at their contents."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

from jax._src import array

_WRAPPED = ("_refs", "_buf", "_base_array")  # by a ref, and by a PRNG key
_CONTENTS = ("_value", "addressable_shards", "addressable_data", "__dlpack__")
# Nothing that the program computes with comes of these.
_SHOWING = ("__repr__", "__str__", "__format__", "_array_mlir_constant_handler")
_GET_BUFFER = 1  # Py_bf_getbuffer, in CPython's stable ABI


def storage_of(value: Any) -> Any:
    """The concrete array that holds a value, if there is one."""
    if type(value) is array.ArrayImpl:
        return value
    if type(value).__module__.startswith("jax."):
        for name in _WRAPPED:
            if hasattr(value, name):
                return storage_of(getattr(value, name))
    return None


def watch_reads(read: Callable[[Any], None], owner: type) -> None:
    """`read` gets each array of the class `names.ARRAY` whose contents are about to leave JAX."""

    def watched(original: Any) -> property:
        def get(self: Any) -> Any:
            if sys._getframe(1).f_code.co_name not in _SHOWING:
                read(self)
            return original.__get__(self, type(self))

        return property(get)

    for name in _CONTENTS:
        setattr(owner, name, watched(getattr(owner, name)))
    _withdraw_buffers(owner)


def _withdraw_buffers(owner: type) -> None:
    """NumPy takes the memory of an array on the CPU unseen. On a chip it must ask, and now here.

    Before Python 3.12 the buffer protocol has no special method, so its slot is emptied.
    """
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    function = prototype(("PyType_GetSlot", ctypes.pythonapi))(owner, _GET_BUFFER)
    count = type.__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
    slots = (ctypes.c_void_p * count).from_address(id(owner))
    if function in list(slots):
        slots[list(slots).index(function)] = None
