"""Runs each sweep in rounds: a worker chooses variants, all trace them, and so on."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from pallint.trace.findings.blame import Records
from pallint.trace.findings.result import result_of
from pallint.trace.options import Progress, TraceOptions, TraceResult
from pallint.trace.plan.entries import Entry
from pallint.trace.plan.outlines import Outlines
from pallint.trace.plan.trials import TracePlan, Trial, module_of
from pallint.trace.rows import Row, by_time
from pallint.trace.run.pool import Pool
from pallint.trace.sweep import wording
from pallint.trace.sweep.comparisons import comparison_of, with_gaps
from pallint.trace.sweep.tally import Tally, VariantResult
from pallint.trace.sweep.verdict import row_of
from pallint.trace.sweep.witness_tests import tests_of
from pallint.worker.protocol import (
    Attempt,
    AttemptStarted,
    Failure,
    FoundProblem,
    JobStarted,
    Order,
    Record,
    Request,
    Round,
    Variant,
)


class Sweeper:
    def __init__(
        self, plan: TracePlan, outlines: Outlines, options: TraceOptions, progress: Progress
    ) -> None:
        self._plan, self._outlines, self._options = plan, outlines, options
        self._on_one_chip = options._replace(target=options.target._replace(chips=()))
        self._progress = progress
        self._tallies: list[Tally] = []
        self._rows: list[Row] = []

    def run(self, request: Request, python: str) -> list[Record]:
        """All the plan's sweeps, on the request's chip. Returns the records that tell of them."""
        if not self._plan.sweeps:
            return []
        modules = list(map(module_of, request.jobs))
        tallies = [Tally(entry, _chip_of(request)) for entry in self._plan.sweeps]
        bare = tuple(replace(job, attempts=()) for job in request.jobs)
        with contextlib.closing(Pool(replace(request, jobs=bare), python)) as pool:
            for job in dict.fromkeys(modules.index(each.entry.module) for each in tallies):
                own = [each for each in tallies if each.entry.module == modules[job]]
                # Asking about all of them first shows a bad clause at once.
                for tally, variants in [(each, self._ask(pool, job, each)) for each in own]:
                    while variants:
                        self._trace(pool, job, tally, variants)
                        variants = () if tally.is_cut_short else self._ask(pool, job, tally)
        self._tallies += tallies
        for tally in tallies:
            for result in tally.results:
                self._add_row(request, tally.entry, result, tally)
        return [record for tally in tallies for record in tally.telling_records()]

    def add_rows(self, request: Request, records: Sequence[Record]) -> None:
        """Adds a row for each plain entry among the attempts that gave these records."""
        attempts: dict[int | None, list[Record]] = {}
        current = None
        for record in records if self._options.inspect else ():
            if isinstance(record, JobStarted | AttemptStarted):
                current = record.id if isinstance(record, AttemptStarted) else None
            attempts.setdefault(current, []).append(record)
        for attempt, own in attempts.items():
            if attempt is not None and (trial := self._plan.trials[attempt]).guess is None:
                entry = Entry(trial.module, trial.call, prefix=trial.prefix)
                self._add_row(request, entry, self._judged(Variant((), trial.call, ()), own))

    def told_in(self, result: TraceResult) -> TraceResult:
        """The result of those records and others, with what only the sweeps know."""
        return result._replace(
            findings=wording.with_variants(result.findings, self._tallies),
            remarks=(
                *wording.summaries(self._tallies),
                *wording.commands(self._tallies, self._options),
            ),
            rows=tuple(by_time(self._rows)),
            witness_tests=tuple(dict.fromkeys(t for e in self._tallies for t in tests_of(e))),
        )

    def _ask(self, pool: Pool, job: int, tally: Tally) -> Sequence[Variant]:
        sweep = self._attempt(tally, tally.entry.call, tally.entry.equals)
        order = Order(job, sweep, tally.history(), self._options.variants)
        [(_, records)] = pool.run([order])
        tally.other_records += records
        answer = next((each for each in records if isinstance(each, Round)), Round())
        tally.size = answer.size or tally.size
        if answer.problem:
            self._plan.reject(tally.entry, answer.problem)
        return answer.variants

    def _trace(self, pool: Pool, job: int, tally: Tally, variants: Sequence[Variant]) -> None:
        orders = {
            Order(job, self._attempt(tally, each.call, each.equals)): each
            for each in sorted(variants, key=lambda each: each.point)
        }
        before, results = len(tally.results), []
        size = f" of {tally.size:,}" if tally.size else ""
        planned = min(tally.size or self._options.variants, self._options.variants)
        planned = max(planned, before + len(variants))
        for order, records in pool.run(list(orders)):
            # What comes before the attempt is the worker's import of the module.
            start = AttemptStarted(order.attempt.id)
            own = records[records.index(start) :] if start in records else records
            results.append(self._judged(orders[order], with_gaps(own)))
            if self._progress:
                bar = wording.bar(done := before + len(results), planned)
                self._progress(f"{bar} variant {done:,}{size}: {order.attempt.call}")
        tally.add(results)
        tally.is_cut_short = len(results) < len(variants)

    def _judged(self, variant: Variant, records: list[Record]) -> VariantResult:
        if not (
            self._options.inspect or any(isinstance(e, Failure | FoundProblem) for e in records)
        ):
            return VariantResult(variant, records, [], [])
        alone = result_of(
            Records(records, self._plan.trials), self._outlines, self._on_one_chip, ()
        )
        return VariantResult(variant, records, alone.findings, alone.launches)

    def _add_row(
        self, request: Request, entry: Entry, result: VariantResult, tally: Tally | None = None
    ) -> None:
        is_for_another_family = request.skipped_families and not result.launches
        if self._options.inspect and (result.findings or not is_for_another_family):
            row = row_of(entry, _chip_of(request), result, bool(tally and tally.is_refused(result)))
            self._rows.append(
                row._replace(comparison=comparison_of(tally, result) if tally else None)
            )

    def _attempt(self, tally: Tally, call: str, equals: str | None) -> Attempt:
        self._plan.trials.append(Trial(tally.entry.module, call, place=tally.entry.place))
        return Attempt(len(self._plan.trials) - 1, call, equals=equals)


def _chip_of(request: Request) -> str:
    return str(request.chips[request.family or "tpu"]["name"])
