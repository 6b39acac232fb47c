"""The arrays behind JAX's values, and the ways in which Python gets at their contents."""

import ctypes
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from jax._src import array, core

from .frames import WORKER_FOLDER, is_jax_file, module_of

_WRAPPED = ("_refs", "_buf", "_base_array")  # by a ref, and by a PRNG key
_CONTENTS = ("_value", "addressable_shards", "addressable_data", "__dlpack__")
# Among JAX's modules: those that take an array to a device or into a program, and to user code.
_MOVING = ("jax._src.interpreters.mlir", "jax._src.interpreters.pxla", "jax._src.dispatch")
_CALLING_BACK = ("jax._src.debugging", "jax._src.callback")
_REPORTING = ("_pytest._io", "unittest.util")  # on an assertion that has failed already
_GET_BUFFER = 1  # Py_bf_getbuffer, in CPython's stable ABI


def physical(aval: Any) -> Any:
    """The plain array that holds a value of this type, such as a key or a semaphore."""
    aval = core.physical_aval(getattr(aval, "inner_aval", aval))
    return core.ShapedArray(aval.shape, aval.dtype)


def decides_nothing(stack: Iterable[FrameType]) -> bool:
    """Whether the innermost frame reads an array only to move it, or to word a failure."""
    for frame in stack:
        filename, module = frame.f_code.co_filename, module_of(frame)
        is_machinery = is_jax_file(filename) or filename.startswith(WORKER_FOLDER)
        if module in _MOVING or module in _CALLING_BACK or not is_machinery:
            return module in _MOVING or module.startswith(_REPORTING)
    return False


def storage_of(value: Any) -> Any:
    """The concrete array that holds a value, if there is one."""
    if type(value) is array.ArrayImpl:
        return value
    if type(value).__module__.startswith("jax."):
        for name in _WRAPPED:
            if hasattr(value, name):
                return storage_of(getattr(value, name))
    return None


def watch_reads(read: Callable[[Any, FrameType], None], owner: type) -> None:
    """Tells `read` of each array whose contents are asked for, and of the frame that asks."""

    def watched(original: Any) -> property:
        def get(self: Any) -> Any:
            __tracebackhide__ = True  # pytest reads this
            read(self, sys._getframe(1))
            return original.__get__(self, type(self))

        return property(get)

    for name in _CONTENTS:
        setattr(owner, name, watched(getattr(owner, name)))
    _withdraw_buffers(owner)


def _withdraw_buffers(owner: type) -> None:
    """Makes NumPy ask for an array's contents, as on a chip, and not take its memory unseen.

    Before Python 3.12 the buffer protocol has no special method, so its slot is emptied.
    """
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
    function = prototype(("PyType_GetSlot", ctypes.pythonapi))(owner, _GET_BUFFER)
    count = type.__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
    slots = (ctypes.c_void_p * count).from_address(id(owner))
    if function in list(slots):
        slots[list(slots).index(function)] = None
