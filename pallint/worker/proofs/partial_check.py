"""Says what the machine could not follow: once for each cause, on the line where it began."""

from collections.abc import Iterator
from dataclasses import replace

from ..compat.launch import Launch, Operand
from ..machine.events import Lost, Race
from ..machine.run import Run
from ..protocol import Problem
from .helpers.places import Places, line, problem
from .helpers.wording import ref_text

_MOST_NOTES = 4  # one is enough to count the launch as checked in part


def prove(run: Run) -> Iterator[Problem]:
    by_reason: dict[tuple[str, str], list[Lost]] = {}
    for lost in run.all(Lost):
        by_reason.setdefault(_reason(run, lost), []).append(lost)
    for (reason, cause), losses in list(by_reason.items())[:_MOST_NOTES]:
        things = list(dict.fromkeys(lost.unchecked for lost in losses))
        places = [place for lost in losses for place in _places(lost)]
        notes = tuple(f"nor checked: {each}" for each in things[1:3])
        yield problem(f"not checked, because {reason}: {things[0]}", places, cause, notes=notes)
    for race in (each for each in run.all(Race) if not each.is_sure and not by_reason):
        unchecked = f"whether these two accesses to {ref_text(race.second.buffer.ref)} race"
        places = [*line(race.second.op, "one access"), *line(race.first.op, "the other")]
        yield problem(f"not checked, because the data decides it: {unchecked}", places, "data")


def of_unknown_equations(launch: Launch) -> list[Problem]:
    """Returns a note for each way in which the installed JAX has surprised pallint."""
    notes: dict[str, Problem] = {}
    for each in launch.unknown:
        unchecked = "what this computes" if each.is_pure else "the whole launch"
        places = line(each.op, "not known") if each.op else []
        note = problem(f"not checked, because {each.reason}: {unchecked}", places, "release")
        notes.setdefault(each.reason, replace(note, rule="partial-check"))
    return list(notes.values())


def _places(lost: Lost) -> Places:
    return line(lost.op, f"not checked: {lost.unchecked}") if lost.op else []


def _reason(run: Run, lost: Lost) -> tuple[str, str]:
    """Why, and the cause on the rule's page."""
    if lost.reason is not None:
        return lost.reason, "limit" if lost.is_limit else "unmodelled"
    behind = sorted(run.flow.ancestors([lost.source]) & run.flow.inputs.keys())
    for ref in [lost.table] if lost.table else map(run.flow.inputs.get, behind):
        if ref is not None and ref.is_integer and (why := _withheld(run, run.operands[ref])):
            return f"`{ref.name}` has no known values ({why})", "values"
    return "it depends on data that pallint does not compute", "data"


def _withheld(run: Run, operand: Operand) -> str | None:
    if all(run.launch.argument(operand.source, device) is not None for device in run.grids):
        return None
    return run.launch.withheld.get(operand.source or 0, "the launch was not run with any")
