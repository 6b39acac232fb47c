"""Scratch that is computed from an output and never read: the two have changed places."""

from collections.abc import Iterator, Sequence

from ...protocol import Problem
from .. import jaxprs, places
from .operands import Supply
from .state import State


def swapped_with_outputs(state: State, supplies: Sequence[Supply]) -> Iterator[Problem]:
    """Call this after the last step, while the buffers are still held."""
    kernel = state.kernel
    summed = [s.ref for s in supplies if s.ref.role == "output" and s.ref.is_read_back]
    for supply, var in zip(supplies, jaxprs.binders(kernel.jaxpr), strict=True):
        ref = supply.ref
        if ref.role != "scratch" or ref.space != "vmem" or jaxprs.is_read(kernel.jaxpr, var):
            continue
        for output in (each for each in summed if each.aval.shape == ref.aval.shape):
            held = supply.held.values()
            for store in [op for each in held for op in state.ledger.stores_from(output, each)][:1]:
                message = (
                    f"`{ref.name}` is scratch by its position, so the result that it gets from "
                    f"the output `{output.name}` is lost"
                )
                blamed = places.parameter(kernel.function[1], ref.name)[-1:]
                blamed += store.at("stored here") + ref.places()
                yield places.problem("result-stored-in-scratch", message, blamed)
