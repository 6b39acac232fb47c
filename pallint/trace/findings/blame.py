"""All the records of a check, and which of its errors may be held against the user."""

import re
from collections.abc import Sequence
from functools import cached_property

from pallint.trace.findings.api_errors import API_RULES
from pallint.trace.findings.diagnose import is_about_absent_hardware, rule_for
from pallint.trace.plan.trials import Trial
from pallint.worker.protocol import Checked, Event, Failure, Found, Record

# Any call that reaches the line fails in this way, whatever the shapes and dtypes of its arrays.
_ABOUT_THE_CODE = (
    "blockspec-swapped-arguments",
    "collective-id-mismatch",
    "debug-print-format",
    "debug-print-triton-placeholder",
    "grid-spec-conflict",
    "invalid-item-assignment",
    "kernel-returns-value",
    "kernel-writes-input",
    "python-control-flow-on-tracer",
    "ref-used-as-value",
    "semaphore-wrong-ref",
)
_MISSING_EVERYWHERE = re.compile(
    r"Unimplemented primitive[^.]*: (?:cum\w+|sort|erf\w*|reduce_prod)\b"
    r"|only allowed on VMEM and SMEM"
)
_FLOAT_ARRAY = re.compile(r"\bb?f\d+\w*\[")


class Records:
    def __init__(self, records: Sequence[Record], trials: Sequence[Trial] = ()) -> None:
        self.trials = trials
        self.checked = [each for each in records if isinstance(each, Checked)]
        self.failures = [each for each in records if isinstance(each, Failure)]
        self.found = [each for each in records if isinstance(each, Found)]
        self.events = [each for each in records if isinstance(each, Event)]

    @property
    def files(self) -> list[str]:
        """The user's files that hold launches."""
        return sorted({each.context.site.filename for each in self.checked})

    def trial(self, attempt: int | None) -> Trial | None:
        return None if attempt is None else self.trials[attempt]

    def is_guessed(self, attempt: int | None) -> bool:
        trial = self.trial(attempt)
        return trial is not None and trial.guess is not None and not trial.guess.is_exact

    @cached_property
    def mistakes(self) -> list[Failure]:
        return list(filter(self.is_mistake, self.failures))

    def is_mistake(self, failure: Failure) -> bool:
        known, trial = rule_for(failure), self.trial(failure.attempt)
        name = known.name if known else ""
        if name in API_RULES:
            return True
        if failure.context is None:
            is_derived = trial is not None and trial.guess is not None
            is_excused = known is None and failure.is_excused
            return not (is_derived or is_excused or is_about_absent_hardware(failure))
        if trial is None or trial.guess is None or trial.guess.is_exact:
            return True
        holds = (
            name in _ABOUT_THE_CODE
            or _MISSING_EVERYWHERE.search(failure.text) is not None
            or (name == "index-map-non-integer" and not _FLOAT_ARRAY.search(trial.call))
        )
        return holds and trial.guess.has_only_arrays and not self._has_passed(failure)

    def _has_passed(self, failure: Failure) -> bool:
        """Whether other arguments got the launch past the stage at which it failed."""
        stopped = (None, "trace") if failure.stage == "lower" else (None,)
        site = failure.context and failure.context.site
        return any(each.context.site == site and each.stage not in stopped for each in self.checked)
