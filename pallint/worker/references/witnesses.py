"""Puts a difference into words, and into a map."""

import numpy as np

from ..compat.ops import Array
from ..entry_syntax import short_name
from .evaluation import widened
from .terms import Terms
from .tolerance import BeyondTolerance

_MOST_CELLS = 32  # along each side of the map


def sentence(label: str, actual: Array, exact: Array, excess: BeyondTolerance, terms: Terms) -> str:
    got, wanted = (widened(each)[excess.worst].item() for each in (actual, exact))
    limit = excess.atol + excess.rtol * abs(wanted)
    at = " at " if label.startswith("the gradient") else ""
    element = f"{label}{at}{list(excess.worst)}" if excess.worst else label
    text = f"{element} is {got:.6g}, but {short_name(terms.name)} gives {wanted:.6g}"
    if excess.spread is not None:
        return f"{text}, and the errors as a whole are larger than rounding explains"
    if not limit or got != got:
        return text
    return f"{text} ({'the tolerance is' if terms.is_stated else 'rounding explains'} {limit:.2g})"


def counts(wrong: Array) -> tuple[tuple[int, ...], tuple[tuple[int, ...], ...]]:
    """Returns the size of a cell, and the wrong elements in each. The last axis runs across."""
    flat = wrong.reshape(-1, *wrong.shape[-1:] or [1])
    cell = [1 << (-(-size // _MOST_CELLS) - 1).bit_length() for size in flat.shape]
    for axis, size in enumerate(cell):
        flat = np.add.reduceat(flat, np.arange(0, flat.shape[axis], size), axis, np.int64)
    return tuple(cell), tuple(map(tuple, flat.tolist()))
