"""Says which launches were traced, and for each of the others why not and what to add."""

from collections.abc import Iterable, Iterator, Sequence

from pallint.catalog.rules import rule
from pallint.findings import Finding, Place
from pallint.model.outline import LaunchOutline
from pallint.trace.findings.blame import Records
from pallint.trace.findings.wording import detail
from pallint.trace.plan.outlines import Outlines
from pallint.worker.protocol import Checked, Failure

_STAGES = ("program", "trace", "lower")  # the later that an attempt failed, the nearer it came


class Coverage:
    def __init__(self, log: Records, outlines: Outlines, filenames: Iterable[str]) -> None:
        self._log, self._outlines = log, outlines
        self._launches = [launch for name in filenames for launch in outlines[name]]
        real = [each for each in log.checked if not log.is_guessed(each.context.attempt)]
        self._settled = self._places([*real, *log.mistakes])
        self._lowered = self._places([each for each in log.checked if each.stage == "lower"])
        self._traced = self._settled | self._places([each for each in log.checked if each.stage])

    @property
    def summary(self) -> str:
        total = len(self._traced | {launch.place for launch in self._launches})
        return f"traced {len(self._traced)} of {total} launch{'' if total == 1 else 'es'}"

    def notes(self, wants_more_than_lowering: bool) -> Iterator[Finding]:
        for launch in self._launches:
            if launch.place in self._settled:
                continue
            if launch.place not in self._traced:
                message = f"this launch was not reached{self._obstacle(launch)}"
                yield self._note("launch-not-reached", launch, message)
            elif launch.place not in self._lowered:
                message = (
                    f"the backend accepts none of the guessed arguments{self._obstacle(launch)}"
                )
                yield self._note("partial-check", launch, message)
            elif wants_more_than_lowering:
                message = "this launch was only lowered, because its arguments are guessed"
                yield self._note("partial-check", launch, message)

    def _places(self, log: Sequence[Checked | Failure]) -> set[Place]:
        """A launch is known by its place in the text, if reading has found it there."""
        sites = {each.context.site for each in log if each.context}
        launches = {site: self._outlines.launch_at(site) for site in sites}
        files = self._outlines.files
        return {found.place if found else files.place(site) for site, found in launches.items()}

    def _attempts(self, launch: LaunchOutline) -> list[int]:
        names = {caller.name for caller in launch.callers}
        return [
            attempt
            for attempt, trial in enumerate(self._log.trials)
            if trial.module.filename == launch.place.filename and trial.function in names
        ]

    def _nearest_failure(self, launch: LaunchOutline) -> Failure | None:
        attempts = self._attempts(launch)
        failures = [e for e in self._log.failures if e.attempt in attempts and e.stage in _STAGES]
        return max(failures, key=lambda each: _STAGES.index(each.stage), default=None)

    def _obstacle(self, launch: LaunchOutline) -> str:
        failure = self._nearest_failure(launch)
        trial = failure and self._log.trial(failure.attempt)
        return f": `{trial.call}` ends in {detail(failure.text)}" if failure and trial else ""

    def _note(self, name: str, launch: LaunchOutline, message: str) -> Finding:
        failure = self._nearest_failure(launch)
        trial = self._log.trial(
            failure.attempt if failure else min(self._attempts(launch), default=None)
        )
        help = None
        if trial is not None:
            comment = f"# pallint: trace {trial.call.partition('(')[2][:-1]}".strip()
            help = f"Add `{comment}` above `{trial.function}`, with the real arguments."
        start = launch.place.span.start
        line = self._outlines.files[launch.place.filename].line_place(start.row)
        end = min(line.span.end, launch.place.span.end)
        place = line._replace(span=line.span._replace(start=start, end=end))
        return rule(name).finding(place, message, evidence="traced", help=help)
