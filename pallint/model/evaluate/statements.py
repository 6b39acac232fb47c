"""Simple statements and blocks."""

from functools import partial

import libcst as cst

from pallint.model.choices import truth_under
from pallint.model.escape import escape, forget_contents, is_mutable
from pallint.model.evaluate.arrays import concretize
from pallint.model.evaluate.assignment import assign, assume_equal, subscript_operands
from pallint.model.evaluate.attributes import Indexer
from pallint.model.evaluate.branches import attempt
from pallint.model.evaluate.expressions import OPERATORS
from pallint.model.evaluate.functions import skip
from pallint.model.evaluate.machine import STATEMENTS, Flow, Machine
from pallint.model.evaluate.operators import binary
from pallint.model.evaluate.subscripts import get_item, set_item
from pallint.model.values import Const, Item, Seq, Symbol, Unknown
from pallint.source.walk import called_word

_EXPECTS_FAILURE = ("raises", "assertRaises", "ensure_compile_time_eval")
_NEVER_RETURN = frozenset({"exit", "_exit", "abort", "fail", "skip", "skipTest", "xfail"})


@STATEMENTS.on(cst.IndentedBlock, cst.SimpleStatementLine, cst.SimpleStatementSuite)
def _block(machine: Machine, node: cst.IndentedBlock) -> Flow:
    body = node.body
    for at, statement in enumerate(body):
        flow = machine.execute(statement)
        if flow is not Flow.NEXT:
            if at + 1 < len(body):
                skip(machine, node)
            elif at:
                machine.budget.reach(node)
            return flow
    machine.budget.reach(node)
    return Flow.NEXT


@STATEMENTS.on(cst.Expr)
def _expression(machine: Machine, node: cst.Expr) -> Flow:
    if type(node.value) is not cst.SimpleString:
        item = machine.item(node.value)
        is_useful = type(item.value) is not Const and (
            item.value.term or type(item.value) is not Unknown
        )
        if type(node.value) is cst.Call and is_useful:
            machine.note("discard", machine.site(node.value), item)
        if type(item.value) is Unknown and called_word(node.value) in _NEVER_RETURN:
            return Flow.RAISE
    return Flow.NEXT


def _kept(machine: Machine, node: cst.BaseExpression) -> Item:
    """A value that is put aside. A generator then does its work at some unknown time."""
    if type(node) is not cst.GeneratorExp and called_word(node) != "map":
        return machine.item(node)
    if type(node) is cst.Call and type(node.func) is not cst.Name:
        return machine.item(node)
    with machine.within(machine.context._replace(detached=True)):
        escape(machine.evaluate(node))
    return Item(Unknown(), machine.site(node))


@STATEMENTS.on(cst.Assign)
def _assignment(machine: Machine, node: cst.Assign) -> Flow:
    is_unpacked = isinstance(node.targets[0].target, cst.Tuple | cst.List)
    item = machine.item(node.value) if is_unpacked else _kept(machine, node.value)
    for target in node.targets:
        assign(machine, target.target, item)
    return Flow.NEXT


@STATEMENTS.on(cst.AnnAssign)
def _annotated_assignment(machine: Machine, node: cst.AnnAssign) -> Flow:
    if node.value:
        assign(machine, node.target, _kept(machine, node.value))
    return Flow.NEXT


@STATEMENTS.on(cst.AugAssign)
def _augmented_assignment(machine: Machine, node: cst.AugAssign) -> Flow:
    op = OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
    site, target = machine.site(node), machine.site(node.target)
    operands = (
        subscript_operands(machine, node.target) if type(node.target) is cst.Subscript else None
    )
    if type(node.target) is cst.Name and _is_unbound(machine, node.target.value):
        machine.note("unbound", target)
    before = get_item(machine, *operands, target) if operands else machine.evaluate(node.target)
    right = machine.plain_item(node.value)
    if operands and type(operands[0].value) is Indexer:
        before = Unknown()  # assigning to `.at[...]` is the one mistake
    if op == "+" and type(before) is Seq and before.is_list:
        machine.apply(Symbol("list.extend"), site, before, right.value)
        return Flow.NEXT
    result = Item(binary(machine, op, Item(machine.plain(before), target), right, site), site)
    if is_mutable(before):
        forget_contents(before)  # it was changed in place
    if operands:
        set_item(machine, *operands, result, target)
    else:
        assign(machine, node.target, result)
    return Flow.NEXT


def _is_unbound(machine: Machine, name: str) -> bool:
    """Whether a function updates a variable of the one around it, without `nonlocal`."""
    frame = machine.frame
    if name in frame.variables or name in frame.outer_names or not frame.function:
        return False
    return machine.context.guards == frame.entered_in.guards and frame.owner_of(name) is not None


@STATEMENTS.on(cst.Return)
def _return(machine: Machine, node: cst.Return) -> Flow:
    item = _kept(machine, node.value) if node.value else Item(Const(None))
    machine.frame.returns.append((item, machine.context.guards))
    machine.frame.exits += 1
    return Flow.RETURN


@STATEMENTS.on(cst.Break, cst.Continue)
def _loop_exit(machine: Machine, node: cst.Break | cst.Continue) -> Flow:
    machine.frame.exits += 1
    return Flow.LOOP_EXIT


@STATEMENTS.on(cst.Raise)
def _raise(machine: Machine, node: cst.Raise) -> Flow:
    return Flow.RAISE


@STATEMENTS.on(cst.Assert)
def _assertion(machine: Machine, node: cst.Assert) -> Flow:
    test = machine.evaluate(node.test)
    concretize(machine, "assert", test, machine.site(node.test))
    assume_equal(machine, node.test, test, "==")
    return Flow.RAISE if truth_under(test, ()) is False else Flow.NEXT


@STATEMENTS.on(cst.Del)
def _deletion(machine: Machine, node: cst.Del) -> Flow:
    listed = node.target.elements if isinstance(node.target, cst.Tuple) else ()
    for target in [element.value for element in listed] or [node.target]:
        whole = target.value if isinstance(target, cst.Subscript | cst.Attribute) else target
        value = machine.operand(whole)
        escape(value, mutable=False)  # `del o_ref` says that leaving it alone is meant
        if whole is not target:
            forget_contents(value)
    return Flow.NEXT


@STATEMENTS.on(cst.Nonlocal, cst.Global)
def _outer_names(machine: Machine, node: cst.Nonlocal | cst.Global) -> Flow:
    machine.frame.outer_names |= {item.name.value for item in node.names}
    return Flow.NEXT


@STATEMENTS.on(cst.With)
def _with(machine: Machine, node: cst.With) -> Flow:
    managers = [called_word(entry.item) for entry in node.items]
    for entry in node.items:
        manager_value = machine.evaluate(entry.item)
        concretize(machine, "with", manager_value, machine.site(entry.item))
        escape(manager_value)
        if entry.asname:
            assign(machine, entry.asname.name, Item(Unknown()))
    if "suppress" in managers:
        return attempt(machine, partial(machine.execute, node.body), lambda: Flow.NEXT)
    if not any(manager.startswith(_EXPECTS_FAILURE) for manager in managers):
        return machine.execute(node.body)
    machine.lose_track()
    if not machine.context.home:
        # What nothing in sight has used so far may be the very thing that is meant to fail.
        machine.deferred[:] = [lambda: None] * len(machine.deferred)
        for function in machine.closures:
            function.called = True
    with machine.within(machine.context._replace(muted=True)):
        flow = machine.execute(node.body)
    return Flow.NEXT if flow is Flow.RAISE else flow
