"""Finds the variable in which a kernel keeps a ref that it was given among `*args`, or in a tuple.

A ref's type object stays the same from the tracer to the jaxpr, so it stands for the ref.
"""

import functools
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..compat import activity, equations
from ..compat.jaxprs import is_kernel_file
from ..process.frames import stack

_MOST_KEPT = 4096
_names: dict[int, tuple[Any, str | None]] = {}  # by `id`, with the type that keeps it unique


def name_of(aval: Any) -> str | None:
    return _names.get(id(aval), (aval, None))[1]


def noting(add: Callable[..., None]) -> Callable[..., None]:
    """Returns a function that adds an equation, and looks for names when it meets a new ref."""

    @functools.wraps(add)
    def adding(frame: Any, equation: Any) -> None:
        for aval in equations.refs_used_in_tracing(equation):
            if id(aval) not in _names:
                _keep(aval, None)
                _look_in(activity.frames_of_kernel(stack()))
        add(frame, equation)

    return adding


def _look_in(frames: list[FrameType]) -> None:
    """The outermost name is kept, since a helper's parameter serves many refs."""
    for frame in (each for each in reversed(frames) if is_kernel_file(each.f_code.co_filename)):
        for name, value in frame.f_locals.items():
            aval = equations.type_of_whole_ref(value)
            if aval is not None and name.strip("_").isidentifier() and not name_of(aval):
                _keep(aval, name)


def _keep(aval: Any, name: str | None) -> None:
    _names[id(aval)] = aval, name
    if len(_names) > _MOST_KEPT:
        del _names[next(iter(_names))]
