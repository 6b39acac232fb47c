"""Taint that has reached an output, an index or a condition, and whether that is a mistake."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...compat import ops
from ...compat.ops import Op, Ref
from ...machine.events import Access, TaintLeft, TaintUsed
from ...machine.run import Run
from ...machine.sameness import steered_by
from ...machine.taint import Kind, Origin, Stage
from ...protocol import Problem
from .places import Places, at, definitions, line
from .wording import loop_position_text, part_text, ref_text

_LABELS = {
    "load": "loaded here",
    "mask": "this lets it through",
    "multiply": "multiplying by zero does not remove a NaN or an infinity",
    "reduce": "mixed with valid elements here",
    "store": "stored here",
}


class Spread(NamedTuple):
    origin: Origin
    outcome: str  # completes "..., and"
    reached: str = ""  # the part of an output
    results: tuple[int, ...] = ()  # that it reaches, unless it is an index or a condition too

    def told(self, found: Problem, read: str) -> Problem:
        """Returns a problem about the load, with what comes of it. `read` is the part loaded."""
        label = f"{loop_position_text(self.origin.loop_position)} reads {read}"
        label += f", and it reaches {self.reached}" if "[" in self.reached else ""
        is_news = not self.outcome.endswith(ref_text(self.origin.ref))
        message = found.message + f", and {self.outcome}" * is_news
        return replace(found, message=message, label=label, results=self.results)

    def first(self, *stages: Stage) -> Places:
        return [p for s in stages if (op := self.origin.first(s)) for p in line(op, _LABELS[s])]

    @property
    def path(self) -> Places:
        trail = [(stage, op) for stage, op in self.origin.trail if not op.is_internal]
        masks = (place for stage, op in trail if stage != "store" for place in definitions(op))
        return [*(place for stage, op in trail for place in at(op, _LABELS[stage])), *masks]


def spreads(run: Run, *kinds: Kind) -> Iterator[Spread]:
    """One for each ref whose loaded taint does harm."""
    found: dict[Ref, Spread] = {}
    for used in (each for each in run.all(TaintUsed) if each.origin.kind in kinds):
        found.setdefault(used.origin.ref, Spread(used.origin, f"that is used as {used.purpose}"))
    for left in run.all(TaintLeft):
        origin, position = left.origin, run.launch.result_refs.index(left.buffer.ref)
        known = found.get(origin.ref)
        if known and (position in known.results or not known.results):
            continue
        if origin.kind in kinds and origin.first("load") and not is_padding(run, left):
            known = known or Spread(
                origin,
                f"that reaches {ref_text(left.buffer.ref)}",
                part_text(left.buffer, left.box),
            )
            found[origin.ref] = known._replace(results=(*known.results, position))
    return iter(found.values())


def is_padding(run: Run, left: TaintLeft) -> bool:
    """What lies past a length may be left alone, as long as it is not mixed with the rest."""
    origin = left.origin
    if origin.kind != "unwritten" or origin.first("reduce"):
        return False
    is_passed_over = not origin.first("load") or origin.first("mask") is not None
    return is_left_to_data(run, origin.ref) or (is_passed_over and run.launch.is_sized_by_data)


def is_left_to_data(run: Run, ref: Ref) -> bool:
    """Whether a length or a table decides how much of a ref is filled.

    If floats decide, the caller can tell what is valid only from a result that counts it.
    """
    fills = (op for op in run.launch.changers(ref) if not op.is_update)
    deciding = {each for op in fills for each in (op, *op.enclosing) if each in run.steered}
    counts = (each for each in run.launch.result_refs if each.is_integer and each is not ref)
    return bool(deciding) and (any(counts) or not all(map(_is_decided_by_floats, deciding)))


def _is_decided_by_floats(op: Op) -> bool:
    own = (var.maker for var in steered_by(op) if var.is_integer and var.maker)
    makers = (each for maker in own for each in (maker, *maker.makers(lambda v: v.is_integer)))
    return any(
        isinstance(each.action, ops.Compute) and not all(var.is_integer for var in each.inputs)
        for each in makers
    )


def is_steered(run: Run, op: Op) -> bool:
    """Whether an operand's values decide if it runs, or where it writes."""
    return op in run.steered or not run.steered.isdisjoint(op.enclosing)


def is_workspace(run: Run, ref: Ref) -> bool:
    """An output that the kernel reads on its way to another is scratch by another name."""
    if len(run.launch.with_role("output")) < 2:
        return False
    accesses = run.all(Access)
    if not any(each.kind == "read" and each.buffer.ref is ref for each in accesses):
        return any(isinstance(op.action, ops.Opaque) for op in run.launch.users(ref))
    stores = [each for each in accesses if each.kind != "read"]
    derived = run.flow.descendants(each.source for each in stores if each.buffer.ref is ref)
    results = (
        e for e in stores if e.buffer.ref in run.launch.result_refs and e.buffer.ref is not ref
    )
    return not derived or any(e.source in derived for e in results) or bool(derived & run.flow.used)
