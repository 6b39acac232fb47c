"""Weighs all the records of a run: which errors count, what was reached, what to warn of."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from pallint.catalog.rules import rule
from pallint.errors import PallintError
from pallint.findings import FILE_START, Finding, Place
from pallint.model.outline import LaunchOutline
from pallint.target import NEWEST_JAX, format_version, parse_version
from pallint.trace.diagnose import detail, is_about_absent_hardware, rule_for
from pallint.trace.options import TraceOptions, TraceResult
from pallint.trace.outlines import Outlines
from pallint.trace.plan import Trial
from pallint.trace.verdicts import Verdicts
from pallint.trace.worker.records import Checked, Event, Failure, Found, Location, Record

OLDEST_TRACED_JAX = (0, 10, 2)
# No shape or dtype of an array can cause these.
_HOLD_FOR_ANY_ARRAYS = re.compile(
    r"python-control-flow-on-tracer|traced-slice|ref-used-as-value|invalid-item-assignment"
    r"|kernel-returns-value|kernel-writes-input|grid-spec-conflict|blockspec-swapped-arguments"
    r"|debug-print-(?:format|triton-placeholder)|semaphore-wrong-ref|collective-id-mismatch"
    r"|removed-api|missing-custom-vjp"
)
_ADD_AN_ENTRY = "Add `# pallint: trace {arguments}` above `{function}`, with the real arguments."


class Outcome:
    def __init__(
        self,
        records: Sequence[Record],
        outlines: Outlines,
        options: TraceOptions,
        trials: Sequence[Trial] = (),
    ) -> None:
        self._records, self._outlines, self._options = records, outlines, options
        self._trials, self._files = trials, outlines.files
        self._checked = [each for each in records if isinstance(each, Checked)]
        self._failures = [each for each in records if isinstance(each, Failure)]
        self._counted = [each for each in self._failures if self._counts(each)]

    def result(self, filenames: Iterable[str]) -> TraceResult:
        """`filenames` are those whose launches should have been reached."""
        verdicts = Verdicts(self._files)
        given = list(filenames)
        for failure in self._counted:
            verdicts.add_failure(failure, self._place_for(failure, given))
        for record in self._records:
            if isinstance(record, Found):
                verdicts.add_problem(record)
        reached = self._reached()
        holders = sorted({each.context.site.filename for each in self._checked})
        wanted = given if self._trials else dict.fromkeys([*given, *holders])
        launches = [launch for name in wanted for launch in self._outlines[name]]
        missed = [launch for launch in launches if launch.place not in reached]
        notes = [*map(self._not_reached, missed), *self._only_guessed(launches, reached)]
        total = len(reached) + len(missed)
        return TraceResult(
            verdicts.findings(self._options.target.chips) + notes,
            holders,
            f"traced {len(reached)} of {total} launch{'' if total == 1 else 'es'}",
            list(dict.fromkeys(self._warnings())),
            [each.description for each in self._checked if each.description is not None],
        )

    def _trial(self, attempt: int | None) -> Trial | None:
        return None if attempt is None else self._trials[attempt]

    def _is_guessed(self, attempt: int | None) -> bool:
        trial = self._trial(attempt)
        return trial is not None and trial.guess is not None and not trial.guess.is_exact

    def _counts(self, failure: Failure) -> bool:
        known, trial = rule_for(failure), self._trial(failure.attempt)
        if failure.context is None and known is None:
            is_derived = trial is not None and trial.guess is not None
            return not (failure.is_excused or is_derived or is_about_absent_hardware(failure))
        if trial is None or trial.guess is None or trial.guess.is_exact:
            return True
        holds = known is not None and _HOLD_FOR_ANY_ARRAYS.fullmatch(known.name) is not None
        is_api = known is not None and known.name == "removed-api"
        return is_api or (holds and trial.guess.has_only_arrays and self._never_passed(failure))

    def _never_passed(self, failure: Failure) -> bool:
        """No other arguments got the launch past the stage at which it failed."""
        if failure.context is None:
            return False
        passed = ("lower", "compile") if failure.stage == "lower" else ("trace", "lower", "compile")
        site = failure.context.site
        return not any(each.context.site == site and each.stage in passed for each in self._checked)

    def _place_for(self, failure: Failure, given: Sequence[str]) -> Place:
        """Where to report an error that names no line of the user's."""
        trial = self._trial(failure.attempt)
        if trial and trial.place:
            return trial.place
        if trial and not failure.trail and failure.context is None and failure.rule is None:
            entry = f"{trial.module.name}:{trial.call}"
            raise PallintError(f"cannot call the entry {entry!r}: {detail(failure.text)}")
        return Place(next(iter(given), self._options.root), FILE_START)

    def _key(self, site: Location) -> Place:
        launch = self._outlines.launch_at(site)
        return launch.place if launch else self._files.place(site)

    def _reached(self) -> set[Place]:
        sites = {each.context.site for each in self._checked if each.stage is not None}
        sites |= {each.context.site for each in self._counted if each.context}
        return set(map(self._key, sites))

    def _trials_for(self, launch: LaunchOutline) -> list[int]:
        names = {caller.name for caller in launch.callers}
        return [
            index
            for index, trial in enumerate(self._trials)
            if trial.module.filename == launch.place.filename
            and trial.call.partition("(")[0] in names
        ]

    def _note(self, name: str, launch: LaunchOutline, message: str) -> Finding:
        trials = self._trials_for(launch)
        failure = next((each for each in self._failures if each.attempt in trials), None)
        if failure is not None and failure.attempt is not None:
            message += f": `{self._trials[failure.attempt].call}` ends in {detail(failure.text)}"
        function, _, arguments = (
            self._trials[trials[0]].call[:-1].partition("(") if trials else ("",) * 3
        )
        help = _ADD_AN_ENTRY.format(function=function, arguments=arguments) if trials else None
        start = launch.place.span.start
        place = self._files[launch.place.filename].line_place(start.row)
        place = place._replace(span=place.span._replace(start=start))
        return rule(name).finding(place, message, evidence="traced", help=help)

    def _not_reached(self, launch: LaunchOutline) -> Finding:
        return self._note("launch-not-reached", launch, "this launch was not reached")

    def _only_guessed(
        self, launches: Sequence[LaunchOutline], reached: set[Place]
    ) -> Iterator[Finding]:
        """Launches that were traced, but of which the guessed arguments leave much unsaid."""
        real = {
            self._key(each.context.site)
            for each in self._checked
            if not self._is_guessed(each.context.attempt)
        }
        real |= {self._key(each.context.site) for each in self._counted if each.context}
        lowered = {self._key(each.context.site) for each in self._checked if each.stage == "lower"}
        for launch in launches:
            if launch.place not in reached - real:
                continue
            if launch.place not in lowered:
                yield self._note("partial-check", launch, "no guessed arguments suit the backend")
            elif self._options.compile or self._options.simulate:
                message = "only lowered, because its arguments are guessed"
                yield self._note("partial-check", launch, message)._replace(message=message)

    def _warnings(self) -> Iterator[str]:
        events = [each for each in self._records if isinstance(each, Event)]
        for text in (each.value for each in events if each.kind == "jax"):
            if not OLDEST_TRACED_JAX <= parse_version(text) <= NEWEST_JAX:
                supported = f"{format_version(OLDEST_TRACED_JAX)} to {format_version(NEWEST_JAX)}"
                yield f"jax {text} is outside the supported range, {supported}; going on anyway"
        if sites := {each.value for each in events if each.kind == "stand-in"}:
            yield (
                f"zeros stood in for the results of {len(sites)} launch{'es' * (len(sites) > 1)}; "
                "only launches with interpret=True compute real values"
            )
        for failure in self._failures:
            if failure.context is None and failure not in self._counted and failure.attempt is None:
                cause = "a stand-in result" if failure.is_excused else "the lack of an accelerator"
                where = f" at {_short(failure.trail[0])}" if failure.trail else ""
                yield f"{failure.text.partition(':')[0]}{where} is put down to {cause}"


def _short(location: Location) -> str:
    return f"{os.path.relpath(location.filename)}:{location.row}"
