"""`if`, `match` and `try`: running each branch on its own, and merging what they bind."""

from collections.abc import Callable, Hashable
from functools import partial

import libcst as cst

from pallint.model.choices import choose, condition_of, truth_under
from pallint.model.definitions import forced
from pallint.model.escape import contents, escape_contents
from pallint.model.evaluate.arrays import concretize
from pallint.model.evaluate.assignment import assume_equal
from pallint.model.evaluate.functions import skip
from pallint.model.evaluate.machine import STATEMENTS, Flow, Machine
from pallint.model.values import Guard, Unknown, Value
from pallint.source.walk import children, walk

Branch = Callable[[], Flow]


def fork(machine: Machine, guard: Guard, if_true: Branch, if_false: Branch) -> Flow:
    """Run both sides of a condition that is not known."""
    frame, context = machine.frame, machine.context
    before, exits = frame.variables, frame.exits
    outcomes = []
    for side, branch in ((guard, if_true), (guard._replace(truth=not guard.truth), if_false)):
        frame.variables, machine.context = dict(before), context.under(side)
        outcomes.append((branch(), frame.variables, machine.context.guards[len(context.guards) :]))
    (first, first_variables, _), (second, second_variables, _) = outcomes
    going_on = [outcome for outcome in outcomes if outcome[0] is Flow.NEXT]
    if len(going_on) == 1:
        _, frame.variables, (side, *later) = going_on[0]
        raised = Flow.RAISE in (first, second) and frame.exits == exits
        machine.context = context.under(side._replace(kind="checked" if raised else "exit"), *later)
        return Flow.NEXT
    sides = (first_variables, second_variables)
    frame.variables = _merge(guard.key, *(sides if guard.truth else sides[::-1]))
    machine.context = context if frame.exits == exits else context.under(machine.guard("exit"))
    return min(first, second, key=lambda flow: flow.value)


def attempt(machine: Machine, body: Branch, on_error: Branch) -> Flow:
    """Run code whose errors are caught, and what happens instead if it has one."""

    def unreported() -> Flow:
        """Runs a body in silence: a kernel or index map that catches errors may count on them."""
        machine.lose_track()
        with machine.within(machine.context._replace(muted=True)):
            return body()

    tried = unreported if machine.context.home else body
    return fork(machine, machine.guard("if"), tried, on_error)


def _merge(
    key: Hashable, if_true: dict[str, Value], if_false: dict[str, Value]
) -> dict[str, Value]:
    merged = if_false | if_true
    for name, value in if_false.items():
        other = merged[name]
        if other is not value:
            merged[name] = choose(key, forced(other), forced(value))
    return merged


def _nothing() -> Flow:
    return Flow.NEXT


@STATEMENTS.on(cst.Else, cst.Finally)
def _clause(machine: Machine, node: cst.Else | cst.Finally) -> Flow:
    return machine.execute(node.body)


@STATEMENTS.on(cst.If)
def _if(machine: Machine, node: cst.If) -> Flow:
    machine.budget.reach(node)
    test, site = machine.evaluate(node.test), machine.site(node.test)
    concretize(machine, "if", test, site)
    truth = truth_under(test, machine.context.guards)
    otherwise = node.orelse.body if type(node.orelse) is cst.Else else node.orelse
    if truth is not None:
        taken, dead = (node.body, otherwise) if truth else (otherwise, node.body)
        if dead is not None and not _only_raises(dead):
            skip(machine, dead)
        return machine.execute(taken) if taken else Flow.NEXT
    key, sense = condition_of(test)
    guard = machine.guard("if", site, key=key, truth=sense, condition=test)
    if_false = partial(machine.execute, otherwise) if otherwise else _nothing
    flow = fork(machine, guard, partial(machine.execute, node.body), if_false)
    for block in filter(None, (node.body, otherwise)):
        machine.budget.reach(block)
    if otherwise is None and _only_raises(node.body):
        assume_equal(machine, node.test, test, "!=")
    return flow


def _only_raises(block: cst.CSTNode) -> bool:
    line = block.body[-1] if type(block) is cst.IndentedBlock else block
    is_simple = type(line) is cst.SimpleStatementLine or type(line) is cst.SimpleStatementSuite
    return is_simple and type(children(line)[-1]) is cst.Raise


@STATEMENTS.on(cst.Match)
def _match(machine: Machine, node: cst.Match) -> Flow:
    subject = machine.evaluate(node.subject)
    escape_contents(subject)
    machine.inspect([subject, *contents(subject)])

    def run(case: cst.MatchCase) -> Flow:
        for part in walk(case.pattern):
            name = getattr(part, "name", None) or getattr(part, "rest", None)
            if type(name) is cst.Name:
                machine.frame.variables[name.value] = Unknown()
        return machine.execute(case.body)

    def try_from(at: int) -> Flow:
        if at == len(node.cases):
            return Flow.NEXT
        case = node.cases[at]
        if type(case.pattern) is cst.MatchAs and not (case.pattern.pattern or case.guard):
            return run(case)
        return fork(machine, machine.guard("if"), partial(run, case), partial(try_from, at + 1))

    return try_from(0)


@STATEMENTS.on(cst.Try, cst.TryStar)
def _try(machine: Machine, node: cst.Try | cst.TryStar) -> Flow:
    def succeed() -> Flow:
        flow = machine.execute(node.body)
        return machine.execute(node.orelse) if node.orelse and flow is Flow.NEXT else flow

    def fail(at: int = 0) -> Flow:
        handle = partial(machine.execute, node.handlers[at].body)
        if at + 1 == len(node.handlers):
            return handle()
        return fork(machine, machine.guard("if"), handle, partial(fail, at + 1))

    # A fallback for a missing import says nothing about the kernel where the import works.
    if not node.handlers or _imports(node.body):
        flow = succeed()
    else:
        flow = attempt(machine, succeed, fail)
    if node.finalbody:
        machine.execute(node.finalbody)
    return flow


def _imports(block: cst.BaseSuite) -> bool:
    first = block.body[0]
    statement = first.body[0] if type(first) is cst.SimpleStatementLine else first
    return isinstance(statement, cst.Import | cst.ImportFrom)
