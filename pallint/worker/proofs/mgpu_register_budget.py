"""Warpgroups that together ask for more registers than their block has."""

from collections.abc import Iterator

from ..machine.actors import Actor
from ..machine.events import RegistersSet
from ..machine.run import Run
from ..protocol import Problem
from .helpers.places import at, problem

_REGISTERS = 512  # for each lane of a warpgroup: a block has 65,536
_GRAIN, _LEAST = 8, 24  # of a warpgroup's count


def prove(run: Run) -> Iterator[Problem]:
    events = run.all(RegistersSet)
    if not events:
        return
    team = run.teams[events[0].actor]
    threads = run.axes_of_kind("thread")
    block = {axis: n for axis, n in events[0].actor.position.items() if axis not in threads}
    members = [a for a in team.actors if a.parent is None and block.items() <= a.position.items()]
    settings: dict[Actor, RegistersSet] = {e.actor: e for e in events if e.actor in members}
    # A warpgroup that sets nothing keeps the even share that it started with.
    share = min(_REGISTERS // len(members) // _GRAIN * _GRAIN, _REGISTERS // 2)
    counts = [settings[each].count if each in settings else share for each in members]
    if sum(counts) > (pool := share * len(members)):
        message = (
            "the warpgroups ask for more registers than their block has, so the last waits for ever"
        )
        label = f"{' + '.join(map(str, counts))} = {sum(counts)} for each lane, of {pool}"
        largest = sorted(settings.values(), key=lambda each: -each.count)
        most = counts.count(top := largest[0].count)
        fitting = (pool - sum(counts) + most * top) // most // _GRAIN * _GRAIN
        help = (
            f"Lower {top} to {fitting}, or the other counts by as much."
            if fitting >= _LEAST
            else None
        )
        places = [p for each in largest for p in at(each.op, f"this sets {each.count}")]
        yield problem(message, places, label=label, help=help, hangs=True)
