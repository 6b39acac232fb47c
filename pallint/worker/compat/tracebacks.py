"""The Python frames that JAX runs in, and those that it keeps for an equation."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from jax._src import (
    source_info_util,
    traceback_util,
)


def hide_from_tracebacks(folder: str) -> None:
    source_info_util.register_exclusion(folder)
    traceback_util.register_exclusion(folder)


@contextmanager
def own_source_positions() -> Iterator[None]:
    """Gives new equations their own lines. A backward pass would give them the forward one's."""
    holder = source_info_util._source_info_context
    outer = holder.context
    holder.context = source_info_util.SourceInfo(None, outer.name_stack)
    try:
        yield
    finally:
        holder.context = outer


def source_frames(source_info: Any) -> list[tuple[CodeType, int]]:
    """The Python frames that made an equation, innermost first."""
    made_in = source_info.traceback
    return list(zip(*made_in.raw_frames(), strict=True)) if made_in else []
