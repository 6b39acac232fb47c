"""All the records of a check, and which of its errors may be held against the user."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from pallint.trace.findings.api_errors import API_RULES
from pallint.trace.findings.diagnose import diagnose, is_about_absent_hardware
from pallint.trace.plan.trials import Trial
from pallint.worker.protocol import (
    WRITE_CAUSE,
    CheckedLaunch,
    Failure,
    FoundProblem,
    HookMissing,
    LaunchReached,
    Location,
    Problem,
    Record,
    SuiteFunction,
)

_Kind = TypeVar("_Kind", bound=Record)


def is_gap(record: Failure | FoundProblem) -> bool:
    """Whether it tells of something that was left unchecked."""
    name = record.problem.rule if isinstance(record, FoundProblem) else record.rule
    return name in ("partial-check", "internal-error")


def _unhooked(records: Sequence[Record]) -> list[FoundProblem]:
    """A note on every launch, if a hook that the checks rely on does not fit this JAX."""
    lacks = [each.what for each in records if isinstance(each, HookMissing) and each.is_needed]
    if not lacks:
        return []
    message = f"a part of tracing does not work with this jax ({lacks[0]})"
    launches = (each for each in records if isinstance(each, CheckedLaunch))
    return [FoundProblem(Problem("partial-check", message), each.context) for each in launches]


class Records:
    def __init__(self, records: Sequence[Record], trials: Sequence[Trial] = ()) -> None:
        records = [*records, *_unhooked(records)]
        self._records, self.trials = records, trials
        self.checked, self.failures = self.of(CheckedLaunch), self.of(Failure)
        self.gaps = [e for e in records if isinstance(e, Failure | FoundProblem) and is_gap(e)]

    def of(self, kind: type[_Kind]) -> list[_Kind]:
        return [each for each in self._records if isinstance(each, kind)]

    @property
    def files(self) -> list[str]:
        """The user's files that hold launches."""
        sites = [each.context.site for each in [*self.checked, *self.gaps] if each.context]
        return sorted({site.filename for site in [*sites, *self.made_to_fail]})

    @cached_property
    def made_to_fail(self) -> set[Location]:
        """The launches that stand in a test, which makes them in order to see an error."""
        sites = {each.site for each in self.of(LaunchReached) if each.expects_error}
        return {
            site
            for test in ({each.lines for each in self.of(SuiteFunction)} if sites else ())
            for site in sites
            if test.filename == site.filename and test.row <= site.row <= (test.end_row or 0)
        }

    @property
    def lowered_lines(self) -> frozenset[Location]:
        """Those of the real launches whose site and kernel never failed."""
        failed = [each.context for each in self.mistakes if each.context]
        spoiled = {at for each in failed for at in (each.site, each.kernel) if at}
        lines: set[Location] = set()
        for each in self.checked:
            context = each.context
            is_sound = each.is_lowered and spoiled.isdisjoint([context.site, context.kernel])
            if is_sound and not self.is_guessed(context.attempt):
                lines.update(each.lines, context.callers, [context.site])
                lines.update(part.location for part in context.parts)
        return frozenset(lines)

    @property
    def idle_tests(self) -> frozenset[Location]:
        tests = self.of(SuiteFunction)
        return frozenset({e.lines for e in tests} - {e.lines for e in tests if e.is_meant_to_work})

    @property
    def excused_ends(self) -> list[Failure]:
        """The errors that have ended a program through no fault of its own."""
        if self.trials or self.of(SuiteFunction):
            return []
        return [
            e
            for e in self.failures
            if e.trail and not (e.context or e.is_told or self.is_mistake(e))
        ]

    def trial(self, attempt: int | None) -> Trial | None:
        return None if attempt is None else self.trials[attempt]

    def is_guessed(self, attempt: int | None) -> bool:
        trial = self.trial(attempt)
        return trial is not None and trial.guess is not None and not trial.guess.is_exact

    @cached_property
    def mistakes(self) -> list[Failure]:
        return list(filter(self.is_mistake, self.failures))

    def is_mistake(self, failure: Failure) -> bool:
        known, trial = diagnose(failure), self.trial(failure.attempt)
        if failure.is_told:
            return False
        if failure.cause == WRITE_CAUSE or (known and known.rule.name in API_RULES):
            return True
        if failure.context is None:
            is_derived = trial is not None and trial.guess is not None
            return not (is_derived or is_about_absent_hardware(failure))
        if trial is None or trial.guess is None or trial.guess.is_exact:
            return True
        text = f"{', '.join(failure.context.operands)}\n{failure.text}"
        holds = any(re.search(each, text) for each in (known.rule.about_the_code if known else ()))
        return holds and trial.guess.has_only_arrays and not self._has_passed(failure)

    def _has_passed(self, failure: Failure) -> bool:
        """Whether other arguments got the launch past the stage at which it failed."""
        stopped = (None, "trace") if failure.stage == "lower" else (None,)
        site = failure.context and failure.context.site
        return any(each.context.site == site and each.stage not in stopped for each in self.checked)
