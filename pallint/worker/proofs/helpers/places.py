"""The places that are part of a mistake, as anchors with their labels."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from ...compat import ops
from ...compat.ops import Op, Ref
from ...machine.run import Run
from ...protocol import Anchor, Argument, Problem, TimelineEntry

Place = tuple[str, Anchor]
Places = list[Place]
_GUARDS = {
    ops.Branch: "under this condition",
    ops.Repeat: "in this loop",
    ops.While: "in this loop",
}
_MOST_DEFINITIONS = 3
_MOST_PLACES = 24


def problem(
    message: str,
    places: Iterable[Place],
    cause: str | None = None,
    *,
    label: str = "",
    help: str | None = None,
    notes: tuple[str, ...] = (),
    is_certain: bool = True,
    hangs: bool = False,
    timeline: Iterable[TimelineEntry] = (),
) -> Problem:
    """Its rule is that of the proof which yields it."""
    labels: dict[Anchor, str] = {}
    for text, anchor in places:
        labels.setdefault(anchor, text)
    kept = tuple((text, anchor) for anchor, text in labels.items())[:_MOST_PLACES]
    # Without a step, a device or a part, a label would only repeat the message.
    label = label if re.search(r"\d", label) or not label.startswith("the kernel") else ""
    found = Problem("", message, kept, "traced", is_certain, cause, hangs, tuple(timeline))
    return replace(found, label=label, help=help, notes=notes)


def of_result(
    run: Run, ref: Ref, found: Problem, is_padding: bool = False, is_workspace: bool = False
) -> Problem:
    """Returns the problem as one that harms only the holes in this output."""
    position = run.launch.result_refs.index(ref)
    return replace(found, results=(position,), is_padding=is_padding, is_workspace=is_workspace)


def at(op: Op, label: str) -> Places:
    """The op's line, and the line that calls the function that it is in."""
    return list(zip((label, "called from here"), op.frames, strict=False))


def line(op: Op, label: str) -> Places:
    return at(op, label)[:1]


def definitions(op: Op) -> Places:
    """The lines on which its indices, masks and conditions are computed."""
    lines: dict[int, Place] = {}
    for maker in itertools.islice(op.makers(lambda var: var.is_integer), 200):
        is_own = not maker.is_internal and not isinstance(maker.action, ops.Position)
        if is_own and maker.location and op.location and maker.location.row != op.location.row:
            lines.setdefault(maker.location.row, ("computed from this", maker.location))
        if len(lines) == _MOST_DEFINITIONS:
            break
    return list(lines.values())


def conditions(op: Op) -> Places:
    """The user's conditions around it, the innermost first."""
    around = (e for e in op.enclosing if isinstance(e.action, ops.Branch) and not e.is_internal)
    return [place for each in around for place in line(each, _GUARDS[ops.Branch])]


def step_condition(op: Op) -> Places:
    """The condition around it inside its innermost loop, if there is one, and then that loop."""
    guards = [e for e in op.enclosing if type(e.action) in _GUARDS and not e.is_internal]
    loop = next((each for each in guards if not isinstance(each.action, ops.Branch)), None)
    if loop is None or loop is guards[0]:
        return []
    return [*conditions(op)[:1], *line(loop, _GUARDS[type(loop.action)])]


def context(op: Op) -> Places:
    """What decides whether it runs and where it reaches."""
    guards = (
        each for each in op.enclosing if type(each.action) in _GUARDS and not each.is_internal
    )
    around = (p for g in guards for p in [*line(g, _GUARDS[type(g.action)]), *definitions(g)])
    return [*definitions(op), *around]


def skipping(run: Run, ref: Ref) -> list[Op]:
    """The conditions that have passed over a change to a ref."""
    return [
        op
        for op in run.launch.ops
        if isinstance(op.action, ops.Branch) and ref in op.changed and not op.is_internal
        if any(
            (op, at) in run.taken and not any(ref in each.changed for each in case.ops)
            for at, case in enumerate(op.action.cases)
        )
    ]


def history(run: Run, ref: Ref, label: str) -> Places:
    """The conditions that skipped a change to a ref, and the changes."""
    skipped = skipping(run, ref)
    changes = [op for op in run.launch.changers(ref) if not op.is_internal]
    return [
        *(p for op in skipped for p in line(op, f"this condition skips what changes `{ref.name}`")),
        *(place for op in changes for place in at(op, label)),
        *(place for op in [*skipped, *changes] for place in context(op)),
    ]


def declaration(run: Run, ref: Ref) -> Places:
    if ref in run.operands:
        return run.operands[ref].places
    return [
        (f"{ref.name if ref.is_internal else f'`{ref.name}`'} is allocated here", a)
        for a in ref.declared
    ]


def grid(run: Run) -> Places:
    return run.launch.setting("the grid", "grid")


def semantics(run: Run) -> Places:
    return run.launch.setting("the axis is declared parallel here", "dimension_semantics")


def pipeline_spec(op: Op, ref: Ref) -> Places:
    """The spec of one of a pipeline's input blocks, which are allocated in their specs' order."""
    scope = ref.scope.action if ref.scope else None
    blocks = [e for e in scope.refs if e.counts is None] if isinstance(scope, ops.Scope) else []
    item = blocks.index(ref) if ref in blocks else None
    return [("the block's spec", Argument(at, ("in_specs",), item)) for at in op.frames[:1]]


def pipeline_arguments(op: Op, *keywords: str) -> Places:
    """Arguments of the `emit_pipeline` that made an op, and then the line that runs it."""
    given = [
        (f"`{k}` of the pipeline", Argument(at, (k,))) for at in op.frames[:1] for k in keywords
    ]
    return [*given, *line(op, "the pipeline runs here")]
