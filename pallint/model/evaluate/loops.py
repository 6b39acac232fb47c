"""Python loops and comprehensions: unrolled while short, else one pass that stands for all."""

from collections.abc import Callable

import libcst as cst

from pallint.model.choices import truth_under
from pallint.model.escape import escape, escape_contents
from pallint.model.evaluate.arrays import concretize
from pallint.model.evaluate.assignment import assign
from pallint.model.evaluate.budget import LONGEST_UNROLL, UNROLL_STEPS
from pallint.model.evaluate.functions import skip
from pallint.model.evaluate.machine import EXPRESSIONS, STATEMENTS, Flow, Machine
from pallint.model.evaluate.subscripts import elements
from pallint.model.graph import Frame, Iteration
from pallint.model.values import Const, Dict, Item, Number, Seq, Unknown, Value, int_of
from pallint.names.variables import assigned_names, walrus_names
from pallint.source.walk import walk

Comprehension = cst.ListComp | cst.GeneratorExp | cst.SetComp | cst.DictComp


def known_range(*bounds: Value | None) -> range | None:
    known = [bound for bound in map(int_of, bounds) if bound is not None]
    return range(*known) if 1 <= len(known) == len(bounds) <= 3 and known[2:] != [0] else None


def last_of_range(*bounds: Value | None) -> int | None:
    return next(reversed(known_range(*bounds) or ()), None)


def _some_element(iterable: Value, *, runs_through: bool = False) -> Value:
    if iterable.term and iterable.term.op == "range":
        index = Number("int")
        index.last = last_of_range(*iterable.term.operands) if runs_through else None
        return index
    escape_contents(iterable)
    return Unknown()


def _may_unroll(machine: Machine, started_at: int) -> bool:
    return machine.budget.steps - started_at < UNROLL_STEPS and not machine.budget.exhausted


class _Passes:
    """Tells the closures made in one pass when the next has rebound the loop's target."""

    def __init__(self, machine: Machine, target: cst.CSTNode) -> None:
        self._machine, self._target = machine, target
        self._frame, self._outer = machine.frame, machine.frame.iterations
        self._current: Iteration | None = None

    def begin(self, item: Item) -> None:
        self.supersede()
        self._current = Iteration(self._machine.site(self._target))
        self._frame.iterations = (*self._outer, self._current)
        assign(self._machine, self._target, item)

    def supersede(self) -> None:
        if self._current:
            self._current.superseded = True

    def end(self) -> None:
        self._frame.iterations = self._outer


def _forget_assigned(machine: Machine, names: set[str]) -> None:
    variables = machine.frame.variables
    for name in names & variables.keys():
        before = variables[name]
        escape(before)
        variables[name] = Unknown()


def _any_number_of_passes(
    machine: Machine, node: cst.For | cst.While, begin: Callable[[], None]
) -> None:
    names = assigned_names(node.body) | walrus_names(machine.site(node))
    _forget_assigned(machine, names)
    returns = len(machine.frame.returns)
    with machine.within(machine.context.under(machine.guard("for", machine.site(node)))):
        begin()
        machine.execute(node.body)
    machine.budget.reach(node.body)
    _forget_assigned(machine, names)
    if len(machine.frame.returns) > returns:
        machine.context = machine.context.under(machine.guard("exit"))


@STATEMENTS.on(cst.For)
def _for(machine: Machine, node: cst.For) -> Flow:
    iterable = machine.operand(node.iter)
    concretize(machine, "for", iterable, machine.site(node.iter))
    items = elements(machine, iterable)
    passes, started_at = _Passes(machine, node.target), machine.budget.steps
    if items == []:
        skip(machine, node.body)
    if items and len(items) <= LONGEST_UNROLL and not _leaves_early(machine, node):
        while items and _may_unroll(machine, started_at):
            passes.begin(items.pop(0))
            flow = machine.execute(node.body)
            if flow is not Flow.NEXT:
                passes.end()
                return flow
    if items != []:
        element = _some_element(iterable, runs_through=not _leaves_early(machine, node))
        _any_number_of_passes(machine, node, lambda: passes.begin(Item(element)))
        passes.supersede()
    passes.end()
    return _else_clause(machine, node)


def _leaves_early(machine: Machine, node: cst.For) -> bool:
    if machine.chunk.code_words.isdisjoint(("break", "continue")):
        return False
    return any(type(part) in (cst.Break, cst.Continue) for part in walk(node.body))


@STATEMENTS.on(cst.While)
def _while(machine: Machine, node: cst.While) -> Flow:
    def test() -> None:
        concretize(machine, "while", machine.evaluate(node.test), machine.site(node.test))

    test()
    _any_number_of_passes(machine, node, test)
    return _else_clause(machine, node)


def _else_clause(machine: Machine, node: cst.For | cst.While) -> Flow:
    if node.orelse:
        with machine.within(machine.context.under(machine.guard("if"))):
            machine.execute(node.orelse)
        _forget_assigned(machine, assigned_names(node.orelse))
    return Flow.NEXT


@EXPRESSIONS.on(cst.ListComp, cst.GeneratorExp, cst.SetComp, cst.DictComp)
def _comprehension(machine: Machine, node: Comprehension) -> Value:
    result = Seq([], is_list=True, made_in=machine.context)
    keys: list[Value] = []

    def produce() -> None:
        if isinstance(node, cst.DictComp):
            keys.append(machine.operand(node.key))
        item = machine.item(node.value if isinstance(node, cst.DictComp) else node.elt)
        if result.exact:
            result.items.append(item)
        else:
            result.later.append((item, ()))

    outer = machine.frame
    scope = Frame(outer.module, outer, entered_in=machine.context, iterations=outer.iterations)
    if outer.is_class_body:  # only the first iterable sees the class's names
        scope.variables = {name: Unknown() for name in outer.variables}
    earlier = len(machine.model.accesses)
    with machine.inside(scope, machine.chunk, machine.context):
        _generate(machine, node.for_in, result, produce)
    for access in machine.model.accesses[earlier:] if type(node) is cst.GeneratorExp else ():
        escape(access.ref)  # it happens only when the generator is asked
    _forget_assigned(machine, walrus_names(machine.site(node)))
    if isinstance(node, cst.ListComp | cst.GeneratorExp):
        return result
    known = [key.value for key in keys if type(key) is Const]
    if isinstance(node, cst.DictComp) and result.exact and len(known) == len(keys):
        return Dict(dict(zip(known, result.items, strict=True)), made_in=machine.context)
    escape(result)
    return Unknown()


def _generate(
    machine: Machine, clause: cst.CompFor, result: Seq, produce: Callable[[], None]
) -> None:
    def one_pass(item: Item) -> None:
        passes.begin(item)
        context = machine.context
        for condition in clause.ifs:
            truth = truth_under(machine.evaluate(condition.test), context.guards)
            if truth is False:
                return
            if truth is None:
                result.exact, context = False, context.under(machine.guard("if"))
        with machine.within(context):
            if clause.inner_for_in:
                _generate(machine, clause.inner_for_in, result, produce)
            else:
                produce()

    iterable = machine.operand(clause.iter)
    items = elements(machine, iterable)
    passes, started_at = _Passes(machine, clause.target), machine.budget.steps
    while items and _may_unroll(machine, started_at):
        one_pass(items.pop(0))
    if items != []:
        result.exact = False
        with machine.within(machine.context.under(machine.guard("for"))):
            one_pass(Item(_some_element(iterable)))
        passes.supersede()
    passes.end()
