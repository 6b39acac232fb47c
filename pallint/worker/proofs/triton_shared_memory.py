"""Buffers that cannot fit in a Triton program's shared memory."""

from collections.abc import Iterator

from ..machine.run import Run
from ..protocol import Problem
from .helpers.capacity import overflows


def prove(run: Run) -> Iterator[Problem]:
    return overflows(run, "triton", "smem")
