"""What the records of a call say about its comparison with a reference."""

from dataclasses import replace

from pallint.trace.rows import Comparison, WrongElements
from pallint.trace.sweep.tally import Tally, VariantResult
from pallint.trace.sweep.witness_tests import module_of_tests, source_of_test
from pallint.worker.protocol import CheckedLaunch, Compared, Failure, FoundProblem, Problem, Record

_NOTE = "partial-check"


def with_gaps(records: list[Record]) -> list[Record]:
    """Returns a call's records, with a note on each launch if it was not compared in full."""
    compared = next((each for each in records if isinstance(each, Compared)), Compared())
    if not (compared.gap or compared.left_out) or any(isinstance(e, Failure) for e in records):
        return records
    problems = (each.problem for each in records if isinstance(each, FoundProblem))
    told = [e.message for e in problems if (e.rule, e.evidence) == (_NOTE, "simulated")]
    if compared.gap and told:  # the launch's own note has the reason
        return [replace(each, gap=told[0]) if each is compared else each for each in records]
    if compared.gap:
        message = f"the call was not compared with its reference, since {compared.gap}"
    else:
        message = f"the call was compared with its reference, but {compared.left_out[0]}"
    cause = "uncompared" if compared.gap else "gradient"
    note = Problem(_NOTE, message, evidence="simulated", cause=cause)
    launches = (each for each in records if isinstance(each, CheckedLaunch))
    return [*records, *(FoundProblem(note, each.context) for each in launches)]


def comparison_of(tally: Tally, result: VariantResult) -> Comparison | None:
    if (equals := result.variant.equals) is None:
        return None
    if tally.is_refused(result):
        return Comparison(equals, "not compared", ("the function refuses the call",))
    compared = result.compared
    if compared.gap:
        return Comparison(equals, "not compared", (compared.gap,))
    remarks = (*compared.remarks, *compared.left_out)
    if (witness := compared.witness) is None:
        return Comparison(equals, "equal", remarks)
    wrong = WrongElements(witness.label, witness.shape, witness.cell, witness.counts)
    test = module_of_tests([source_of_test(tally.entry, result.variant, witness)])
    smallest = next(each for each in tally.results if each.compared.witness)
    return Comparison(equals, "differs", remarks, wrong, test, result is smallest)
