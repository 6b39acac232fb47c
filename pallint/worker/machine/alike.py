"""Leaves out the programs and cores that the survey cannot tell from one that has been run."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from ..compat import ops
from .actors import Running
from .balance import Parties
from .run import Run
from .survey.kinds import Survey
from .survey.profiles import Profile, Profiler
from .tiles import Itinerary, KnownTiles, is_spanned

_MOST_PROFILES = 128  # only the time depends on it


class Alike:
    def __init__(self, run: Run, survey: Survey) -> None:
        self._run, self.survey = run, survey
        self._done = collections.Counter[Hashable]()  # kinds of teams, and of neighbouring tiles
        self._tallies: list[collections.Counter[Hashable]] = []  # of the teams that were run
        self._tiles = KnownTiles()
        launch = run.launch
        changed = {ref for op in launch.ops for ref in op.changed}
        shared = (ref for ref in changed if ref.is_global or ref.role in ("input", "output"))
        # Where the survey has not related the accesses, it takes two to show that they meet.
        self._enough = 1 if survey.arrays.issuperset(shared) else 2
        self._are_cores_apart = (
            launch.backend == "tpu"
            and len(launch.programs) == 1
            and not run.remote_paths
            and not any(isinstance(op.action, ops.Rendezvous) for op in launch.ops)
            and not any(ref.space == "vmem_shared" for ref in changed)
        )

    def once(self, members: Sequence[int]) -> Iterator[Itinerary | None]:
        """Yields once, for these members to be run, unless enough others like them have been."""
        run, survey = self._run, self.survey
        kind, profile = tuple(survey.classes[each] for each in members), None
        has_many = survey.log.members > 2 * len(members)
        if self._done[kind] < self._enough and has_many and len(self._tallies) < _MOST_PROFILES:
            is_witness = any(map(survey.is_witness, members))
            profile = None if is_witness else self._profiler.of_team(members)
        if profile and self._is_known(profile):
            self._done[kind] = self._enough
        if self._done[kind] >= self._enough:
            run.has_skipped_rounds = True
            return
        taints, itinerary = run.taints, None
        # A grid's steps are no such tiles: each hands its blocks on to the next.
        grids = survey.log.loops[None]
        if profile and self._enough == 1 and not any(loop in grids for _, loop in profile.lanes):
            itinerary = self._tiles.itinerary(profile, self._done)
        yield itinerary
        if taints == run.taints:  # the survey does not follow masks
            self._done.update({kind, *(profile.neighbours if profile else ())})
            self._tallies += [profile.tally] if profile else []
            if itinerary:
                self._tiles.learn(itinerary, Parties(run.team.actors).are_balanced)

    def _is_known(self, profile: Profile) -> bool:
        """Whether its parts have all been run, and its counts balance if those of the others do."""
        if any(self._done[pair] < self._enough for pair in profile.neighbours):
            return False
        tallies = [*self._tallies, profile.tally]
        keys = set[Hashable]().union(*tallies)
        *others, own = ([tally[key] for key in keys] for tally in tallies)
        return is_spanned(others, own)

    @cached_property
    def _profiler(self) -> Profiler:
        return Profiler(self.survey)

    def alone(self, running: Running, member: int) -> Running:
        """Runs one member of a team, unless it is a core like others that shares nothing."""
        for _ in self.once([member]) if self._are_cores_apart else [None]:
            yield from running
