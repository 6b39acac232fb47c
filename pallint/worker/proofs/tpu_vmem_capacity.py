"""Buffers that cannot fit in a TPU kernel's VMEM."""

from collections.abc import Iterator

from ..machine.run import Run
from ..protocol import Problem
from .helpers.capacity import overflows


def prove(run: Run) -> Iterator[Problem]:
    return overflows(run, "tpu", "vmem")
