"""A load or a store of SMEM, and then an asynchronous operation on it, with no fence between."""

from collections.abc import Iterator

from ..machine.run import Run
from ..protocol import Problem
from .helpers import witnesses
from .helpers.places import at, line, problem
from .helpers.wording import who


def prove(run: Run) -> Iterator[Problem]:
    for race in witnesses.races(run, "unfenced"):
        first, second = race.first, race.second
        is_load, name = first.kind == "read", second.op.name.removesuffix("_ref")
        message = (
            f"{who(run, first)} {'loads' if is_load else 'stores to'} "
            f"{witnesses.racing_part(run, race)}, and `{name}` "
            f"{'reads' if second.kind == 'read' else 'overwrites'} it "
            "with no `commit_smem()` between them"
        )
        fences = [fence for fence in first.actor.fences.get("proxy", ()) if fence.time < first.time]
        places = [
            *witnesses.access_places(
                second, "read here" if second.kind == "read" else "written here"
            ),
            *at(first.op, "loaded here" if is_load else "stored here"),
            *(line(fences[-1].op, "the last commit, which comes too early") if fences else []),
        ]
        cause = None if second.kind == "read" else "refill"
        yield problem(message, places, cause, timeline=witnesses.race_timeline(run, race))
