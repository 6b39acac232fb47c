"""Tells JAX's frames from others, and where a frame stands. It loads no jax."""

import functools
import itertools
import os
import sys
from types import CodeType, FrameType

from ..protocol import Location

WORKER_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


@functools.cache
def is_jax_file(filename: str) -> bool:
    """Returns whether it is JAX's machinery, which the kernels that ship with it are not."""
    jax = sys.modules.get("jax")
    if jax is None or not filename.startswith(os.path.join(jax.__path__[0], "")):
        return False
    return f"{os.sep}pallas{os.sep}ops{os.sep}" not in filename


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_pallas(frame: FrameType) -> bool:
    name = module_of(frame)
    return name.startswith("jax.") and ("pallas" in name or "mosaic" in name)


def starts_a_pool_worker(frame: FrameType) -> bool:
    """Whether a frame of `multiprocessing.pool` is a worker's that has had no task yet."""
    return frame.f_code.co_name == "worker" and "task" not in frame.f_locals


class _Place(tuple[int, int]):
    """An offset in a code object, keyed by that object's identity: to hash one is slow."""

    code: CodeType


def location_of(code: CodeType, instruction: int) -> Location:
    """The expression that is running at a bytecode offset."""
    place = _Place((id(code), instruction))
    place.code = code
    return _location_of(place)


@functools.lru_cache(2**14)
def _location_of(place: _Place) -> Location:
    code, instruction = place.code, place[1]
    positions = itertools.islice(code.co_positions(), max(instruction, 0) // 2, None)
    row, end_row, column, end_column = next(positions, (None, None, None, None))
    filename = os.path.abspath(code.co_filename)
    return Location(filename, row or code.co_firstlineno, end_row, column, end_column)
