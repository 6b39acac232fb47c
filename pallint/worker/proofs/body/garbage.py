"""Where garbage comes from, and the path that it takes through a kernel."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ...protocol import Problem
from .. import places
from ..arithmetic import Array
from ..kernel import Kernel
from .buffers import Ref
from .ops import Op

Kind = Literal["unwritten", "inherited", "padding", "masked", "range"]
Stage = Literal["load", "mask", "multiply", "reduce", "store"]
_RULES = {
    "unwritten": "read-before-init",
    "inherited": "read-before-init",
    "padding": "grid-coverage",
    "masked": "read-before-init",
    "range": "ref-index-out-of-range",
}
_LABELS = {
    "load": "loaded here",
    "mask": "this lets it through",
    "multiply": "multiplying by zero does not remove a NaN or an infinity",
    "reduce": "mixed with valid elements here",
    "store": "stored here",
}


class Origin(NamedTuple):
    kind: Kind
    ref: Ref
    witness: str  # completed by the first load
    trail: tuple[tuple[Stage, Op], ...] = ()
    finite: bool = False  # integers cannot be NaN, so zero does cancel them

    def passing(self, stage: Stage, op: Op) -> "Origin":
        return (
            self if (stage, op) in self.trail else self._replace(trail=(*self.trail, (stage, op)))
        )

    def first(self, stage: Stage) -> Op | None:
        return next((op for passed, op in self.trail if passed == stage), None)

    def problem(self, kernel: Kernel, outcome: str) -> Problem:
        culprit: list[Stage] = ["reduce", "load"] if self.kind == "padding" else ["load"]
        blamed = [(_LABELS[stage], op.location) for stage in culprit if (op := self.first(stage))]
        trail = [(stage, op) for stage, op in self.trail if not op.in_pipeline]
        passed = [place for stage, op in trail for place in op.at(_LABELS[stage])]
        masks = [place for stage, op in trail if stage != "store" for place in op.definitions()]
        if self.kind == "inherited":
            blamed += kernel.semantics_places()
        if self.kind in ("unwritten", "inherited"):
            blamed += self.ref.history(f"`{self.ref.name}` is written here") + self.ref.places()
            blamed += places.parameter(kernel.function[1], self.ref.name)
            copies = [op for op in self.ref.loads if "dma" in op.name and not op.in_pipeline]
            blamed += [(f"this copies out of `{self.ref.name}`", op.location) for op in copies]
        elif self.kind == "range" and (load := self.first("load")):
            blamed += load.context()
        else:
            blamed += passed + masks + self.ref.places()
        return places.problem(_RULES[self.kind], f"{self.witness}, and {outcome}", blamed + passed)


class Origins:
    """Numbers the origins. A mark is such a number, and 0 marks a good element."""

    def __init__(self) -> None:
        self._origins: list[Origin] = []
        self._marks: dict[Origin, int] = {}

    def mark(self, origin: Origin) -> int:
        if origin not in self._marks:
            self._origins.append(origin)
            self._marks[origin] = len(self._origins)
        return self._marks[origin]

    def uniform(self, origin: Origin, rank: int) -> Array:
        return np.full((1,) * rank, self.mark(origin), np.int32)

    def __getitem__(self, mark: int) -> Origin:
        return self._origins[mark - 1]

    def change(
        self, marks: Array | None, change: Callable[[Origin], Origin | None]
    ) -> Array | None:
        """Marks for changed origins. None makes the elements good."""
        if marks is None:
            return None
        changed, rest = np.zeros_like(marks), marks
        while mark := int(rest.max(initial=0)):
            origin, here = change(self[mark]), rest == mark
            changed[here] = self.mark(origin) if origin else 0
            rest = np.where(here, 0, rest)
        return some(changed)

    def passing(self, marks: Array | None, stage: Stage, op: Op) -> Array | None:
        return self.change(marks, lambda origin: origin.passing(stage, op))


def some(marks: Array) -> Array | None:
    return np.asarray(marks) if marks.any() else None


def either(*marks: Array | None) -> Array | None:
    found = None
    for each in marks:
        if each is not None:
            found = each if found is None else np.asarray(np.maximum(found, each))
    return found


def both(*marks: Array | None) -> Array | None:
    found = marks[0]
    for each in marks[1:]:
        found = None if found is None or each is None else some(np.where(found > 0, each, 0))
    return found
