"""Leaves out the programs and cores that the survey cannot tell from one that has been run."""

import collections
from collections.abc import Iterator, Sequence

from ..compat import ops
from .actors import Running
from .run import Run
from .survey.kinds import Survey


class Alike:
    def __init__(self, run: Run, survey: Survey) -> None:
        self._run, self.survey = run, survey
        self._done = collections.Counter[tuple[int, ...]]()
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

    def once(self, members: Sequence[int]) -> Iterator[None]:
        """Yields once, for these members to be run, unless enough others like them have been."""
        run, kind = self._run, tuple(self.survey.classes[each] for each in members)
        if self._done[kind] >= self._enough:
            run.has_skipped_rounds = True
            return
        taints = run.taints
        yield
        self._done[kind] += taints == run.taints  # the survey does not follow masks

    def alone(self, running: Running, member: int) -> Running:
        """Runs one member of a team, unless it is a core like others that shares nothing."""
        for _ in self.once([member]) if self._are_cores_apart else [None]:
            yield from running
