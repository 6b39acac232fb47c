"""Runs each sweep in rounds: a worker chooses variants, all trace them, and so on."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from pallint.findings import Finding
from pallint.trace.findings.blame import Records
from pallint.trace.findings.result import result_of
from pallint.trace.options import Progress, TraceOptions, TraceResult
from pallint.trace.plan.outlines import Outlines
from pallint.trace.plan.trials import TracePlan, Trial, module_of
from pallint.trace.run.pool import Pool
from pallint.trace.sweep import wording
from pallint.trace.sweep.tally import Tally, VariantResult
from pallint.worker.protocol import (
    Attempt,
    AttemptStarted,
    Failure,
    FoundProblem,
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
        self._progress = progress
        self._tallies: list[Tally] = []

    def run(self, request: Request, python: str) -> list[Record]:
        """All the plan's sweeps, on the request's chip. Returns the records that tell of them."""
        if not self._plan.sweeps:
            return []
        modules = list(map(module_of, request.jobs))
        chip = request.chips[request.family]["name"] if request.family else None
        tallies = [Tally(entry, chip) for entry in self._plan.sweeps]
        bare = tuple(replace(job, attempts=()) for job in request.jobs)
        with contextlib.closing(Pool(replace(request, jobs=bare), python)) as pool:
            for tally in tallies:
                job = modules.index(tally.entry.module)
                while not tally.is_cut_short and (variants := self._ask(pool, job, tally)):
                    self._trace(pool, job, tally, variants)
        self._tallies += tallies
        return [record for tally in tallies for record in tally.telling_records()]

    def told_in(self, result: TraceResult) -> TraceResult:
        """The result of those records and others, with what only the sweeps know."""
        return result._replace(
            findings=wording.with_variants(result.findings, self._tallies),
            remarks=tuple(wording.summaries(self._tallies)),
        )

    def _ask(self, pool: Pool, job: int, tally: Tally) -> Sequence[Variant]:
        sweep = self._attempt(tally, tally.entry.call)
        order = Order(job, sweep, tally.history(), self._options.variants)
        [(_, records)] = pool.run([order])
        tally.other_records += records
        answer = next((each for each in records if isinstance(each, Round)), Round())
        tally.size = answer.size or tally.size
        if answer.problem:
            self._plan.reject(tally.entry, answer.problem)
        return answer.variants

    def _trace(self, pool: Pool, job: int, tally: Tally, variants: Sequence[Variant]) -> None:
        orders = {Order(job, self._attempt(tally, each.call)): each for each in variants}
        before, results = len(tally.checked) + len(tally.refused), []
        for order, records in pool.run(list(orders)):
            # What comes before the attempt is the worker's import of the module.
            start = AttemptStarted(order.attempt.id)
            own = records[records.index(start) :] if start in records else records
            results.append(VariantResult(orders[order], own, self._findings_in(own)))
            if self._progress:
                self._progress(f"variant {before + len(results):,}: {order.attempt.call}")
        tally.add(results)
        tally.is_cut_short = len(results) < len(variants)

    def _findings_in(self, records: Sequence[Record]) -> list[Finding]:
        if not any(isinstance(each, Failure | FoundProblem) for each in records):
            return []
        alone = Records(records, self._plan.trials)
        return result_of(alone, self._outlines, self._options, ()).findings

    def _attempt(self, tally: Tally, call: str) -> Attempt:
        self._plan.trials.append(Trial(tally.entry.module, call, place=tally.entry.place))
        return Attempt(len(self._plan.trials) - 1, call)
