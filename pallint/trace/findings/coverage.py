"""Says how far each launch was checked, and for those that no call reached, what to add."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from pallint.catalog.rules import rule
from pallint.findings import Finding, Place
from pallint.model.outline import LaunchOutline
from pallint.trace.findings.blame import Records
from pallint.trace.findings.wording import detail
from pallint.trace.options import LaunchCounts, TraceOptions
from pallint.trace.plan.outlines import Outlines
from pallint.worker.entry_syntax import split_clauses
from pallint.worker.protocol import Context, Failure, LaunchReached, Location, WorkFinished

_STAGES = ("program", "trace", "lower")  # the later that an attempt failed, the nearer it came
_MOST_TESTS = 3  # in a message


class Coverage:
    def __init__(
        self, records: Records, outlines: Outlines, options: TraceOptions, filenames: Iterable[str]
    ) -> None:
        self._records, self._outlines, self._options = records, outlines, options
        self._launches = [launch for name in filenames for launch in outlines[name]]
        contexts = [each.context for each in [*records.checked, *records.gaps] if each.context]
        self._real = [each for each in contexts if not records.is_guessed(each.attempt)]
        self._real += [each.context for each in records.mistakes if each.context]
        # Places in the text, from the best checked to the worst. A guess counts once for each.
        self._settled = self._places(self._real)
        lowered = self._places(each.context for each in records.checked if each.is_lowered)
        self._only_lowered = lowered - self._settled
        traced = self._places(each.context for each in records.checked if each.stage)
        self._only_traced = traced - lowered - self._settled
        self._unreached = {launch.place for launch in self._launches} - traced - self._settled
        self._unreached -= set(map(self._place, records.made_to_fail))

    @property
    def counts(self) -> LaunchCounts:
        distinct = set(map(self._identity, self._real))
        full = len(distinct & self._keys_in_full)
        partial = len(distinct) - full + len(self._only_traced)
        # What a program had yet to launch counts as one.
        unreached = len(self._unreached) + bool(self._records.excused_ends)
        return LaunchCounts(full, partial, len(self._only_lowered), unreached)

    @property
    def files_in_full(self) -> frozenset[str]:
        """Those with a part in a launch that was checked in full, and in none that was not."""
        left_out = (*self._unreached, *self._only_traced, *self._only_lowered)
        whole, short = set[str](), {place.filename for place in left_out}
        for context in self._real:
            places = filter(None, [context.site, context.kernel, *context.callers])
            is_whole = self._identity(context) in self._keys_in_full
            (whole if is_whole else short).update(at.filename for at in places)
        return frozenset(whole - short)

    @cached_property
    def _keys_in_full(self) -> set[str]:
        """A launch is checked in full only if it is so on every chip."""
        records = self._records
        wanted = ("prove", "simulate") if self._options.simulate else ("prove",)
        finished = {
            (each.context.key, each.context.chip, each.work) for each in records.of(WorkFinished)
        }
        short = {each.context.key for each in records.gaps if each.context}
        for each in records.checked:
            key, chip = each.context.key, each.context.chip
            if not (each.is_lowered and all((key, chip, work) in finished for work in wanted)):
                short.add(key)
        return {each.context.key for each in records.checked} - short

    def _identity(self, context: Context) -> object:
        """All the guesses for a site are one launch. A launch that fails to trace has no key."""
        if self._records.is_guessed(context.attempt):
            return context.site
        return context.key or (context.site, context.operands)

    def notes(self) -> Iterator[Finding]:
        options = self._options
        for end in self._records.excused_ends:
            message = f"the program ended here, before any later launch: {detail(end.text)}"
            place = self._outlines.files.place(end.trail[0])
            yield rule("launch-not-reached").finding(place, message, evidence="traced")
        for place, tests in self._tests_by_place().items():
            if place in self._settled:
                more = f" and {len(tests) - _MOST_TESTS:,} more" * (len(tests) > _MOST_TESTS)
                message = f"reached by {', '.join(tests[:_MOST_TESTS])}{more}"
                note = rule("launch-reached").finding(
                    self._start(place), message, evidence="traced"
                )
                yield note._replace(tests=tuple(tests))
        for launch in self._launches:
            if launch.place in self._unreached:
                message = f"this launch was not reached{self._obstacle(launch)}"
                yield self._note("launch-not-reached", launch, message)
            elif launch.place in self._only_traced:
                message = "the backend accepts none of the guessed arguments"
                yield self._note("partial-check", launch, message + self._obstacle(launch))
            elif launch.place in self._only_lowered and (
                options.compile or options.simulate or options.is_gated
            ):
                message = "this launch was only lowered, because its arguments are guessed"
                yield self._note("partial-check", launch, message)

    def _places(self, contexts: Iterable[Context]) -> set[Place]:
        return set(map(self._place, {each.site for each in contexts}))

    def _place(self, site: Location) -> Place:
        """A launch is known by its place in the text, if reading has found it there."""
        found = self._outlines.launch_at(site)
        return found.place if found else self._outlines.files.place(site)

    def _tests_by_place(self) -> dict[Place, list[str]]:
        by_site: dict[Location, set[str]] = {}
        for each in self._records.of(LaunchReached):
            if not each.expects_error:
                by_site.setdefault(each.site, set()).add(each.test)
        found: dict[Place, list[str]] = {}
        for site, tests in by_site.items():
            place = self._place(site)
            found[place] = sorted(tests.union(found.get(place, ())))
        return found

    def _attempts(self, launch: LaunchOutline) -> list[int]:
        names = {caller.name for caller in launch.callers}
        return [
            attempt
            for attempt, trial in enumerate(self._records.trials)
            if trial.module.filename == launch.place.filename and trial.function in names
        ]

    def _nearest_failure(self, launch: LaunchOutline) -> Failure | None:
        attempts = self._attempts(launch)
        failures = [
            e for e in self._records.failures if e.attempt in attempts and e.stage in _STAGES
        ]
        return max(failures, key=lambda each: _STAGES.index(each.stage), default=None)

    def _obstacle(self, launch: LaunchOutline) -> str:
        failure = self._nearest_failure(launch)
        trial = failure and self._records.trial(failure.attempt)
        return f": `{trial.call}` ends in {detail(failure.text)}" if failure and trial else ""

    def _note(self, name: str, launch: LaunchOutline, message: str) -> Finding:
        failure = self._nearest_failure(launch)
        trial = self._records.trial(
            failure.attempt if failure else min(self._attempts(launch), default=None)
        )
        help = None
        if trial is not None:
            call, clauses = split_clauses(trial.call)
            comment = f"# pallint: trace {call.partition('(')[2][:-1]} {clauses}".strip()
            help = f"Add `{comment}` above `{trial.function}`, with the real arguments."
        return rule(name).finding(self._start(launch.place), message, evidence="traced", help=help)

    def _start(self, place: Place) -> Place:
        return self._outlines.files[place.filename].first_line_of(place.span)
