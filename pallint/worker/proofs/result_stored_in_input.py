"""A result that is stored in an input, which nothing aliases or reads back, or in its padding."""

from collections.abc import Iterator

from ..compat.ops import Op, Ref
from ..machine.cells import contains
from ..machine.events import Access
from ..machine.run import Run
from ..protocol import Problem
from .helpers.places import at, problem

FOLLOWS_FROM = ("output-never-written",)


def prove(run: Run) -> Iterator[Problem]:
    if not run.is_finished or run.launch.has_side_effects:
        return
    inputs = {each.ref for each in run.launch.with_role("input") if not each.is_aliased}
    stores: dict[Ref, dict[Op, None]] = {}
    padded: dict[Ref, Op] = {}
    changed, read_back = set(), set(run.untracked)
    for access in (each for each in run.all(Access) if each.buffer.ref in inputs):
        if access.kind == "write":
            changed.add(access.buffer)
            if run.flow.has_input[access.source]:
                stores.setdefault(access.buffer.ref, {})[access.op] = None
        elif access.buffer in changed:
            read_back.add(access.buffer.ref)
        if access.kind == "write" and run.launch.backend == "tpu" and _is_in_padding(access):
            padded.setdefault(access.buffer.ref, access.op)
    for ref, op in padded.items():
        message = f"this stores to the padding of `{ref.name}`, in a buffer that the pipeline owns"
        if ref in read_back:
            yield problem(message, at(op, "stored here"), "padding", is_certain=False)
    for ref in (each for each in stores if each not in read_back):
        message = (
            f"the result is stored to `{ref.name}`, an input that no output aliases, and is lost"
        )
        yield problem(message, [place for op in stores[ref] for place in at(op, "stored here")])


def _is_in_padding(access: Access) -> bool:
    """Whether it reaches the padding of one of several blocks that share a pipeline's buffers."""
    buffer = access.buffer
    is_later_block = any(buffer.offset) and not buffer.in_place
    return is_later_block and access.is_sure and not contains(buffer.valid, access.box)
