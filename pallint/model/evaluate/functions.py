"""Defining the project's functions, and following calls into them."""

import libcst as cst

from pallint.model.choices import choose
from pallint.model.escape import escape
from pallint.model.evaluate.budget import DEEPEST_CALL
from pallint.model.evaluate.machine import CALLABLES, EXPRESSIONS, STATEMENTS, Flow, Machine
from pallint.model.evaluate.unlaunched import as_kernel
from pallint.model.graph import Frame, Function
from pallint.model.parameters import bind, prepend
from pallint.model.values import (
    Arguments,
    Choice,
    Const,
    Guard,
    Item,
    Partial,
    Unknown,
    Value,
)
from pallint.source.site import Site


def define(machine: Machine, node: cst.FunctionDef | cst.Lambda) -> Function:
    declared = node.params
    defaults = {
        parameter.name.value: machine.evaluate(parameter.default)
        for parameter in (*declared.posonly_params, *declared.params, *declared.kwonly_params)
        if parameter.default
    }
    frame = machine.frame
    closure = frame.parent if frame.is_class_body and frame.parent else frame
    site = machine.site(node)
    function = Function(node, site, closure, defaults, machine.context, frame.iterations)
    function.origin = site
    if closure.parent or type(node) is cst.Lambda:
        machine.closures.append(function)
    return function


EXPRESSIONS[cst.Lambda] = define


def decorate(machine: Machine, node: cst.FunctionDef | cst.ClassDef, value: Value) -> Value:
    for decorator in reversed(node.decorators):
        callee, site = machine.item(decorator.decorator)
        assert site is not None
        value = machine.call(callee, Arguments([Item(value, machine.site(node.name))]), site)
    return value


@STATEMENTS.on(cst.FunctionDef)
def _function_definition(machine: Machine, node: cst.FunctionDef) -> Flow:
    machine.bind(node.name.value, decorate(machine, node, define(machine, node)))
    return Flow.NEXT


def _worth_following(machine: Machine, function: Function) -> bool:
    if len(machine.stack) >= DEEPEST_CALL or not machine.budget.allows(function.node):
        return False
    node = function.node
    if function.is_exposed:
        return False
    if len([one for one in machine.stack if one.function and one.function.node is node]) > 1:
        return False
    is_nested = function.closure.parent is not None
    return bool(machine.context.home) or is_nested or not machine.is_bystander(function.site.chunk)


@CALLABLES.on(Function)
def _call_function(machine: Machine, function: Function, arguments: Arguments, site: Site) -> Value:
    frame = enter(machine, function, arguments)
    result = result_of(frame) if frame else machine.may_inspect(arguments)
    if function.is_cached:
        escape(result)
    return result


def enter(machine: Machine, function: Function, arguments: Arguments) -> Frame | None:
    """Run a call and give its finished frame, unless the budget says no."""
    if _worth_following(machine, function):
        return run(machine, function, bind(function, arguments))
    function.called = True
    for value in (function, *arguments.values):
        escape(value)
    machine.lose_track()
    return None


def run(machine: Machine, function: Function, arguments: dict[str, Value]) -> Frame:
    function.called = True
    node, closure = function.node, function.closure
    context = machine.context._replace(call_depth=len(machine.stack) + 1)
    frame = Frame(closure.module, closure, dict(arguments), context, function, arguments)
    if not context.muted:
        machine.budget.reach(node)
    entered_at = machine.budget.enter(node)
    machine.stack.append(frame)
    try:
        with machine.inside(frame, function.site.chunk, context):
            if type(node) is cst.Lambda:
                frame.returns.append((machine.item(node.body), ()))
            elif machine.execute(node.body) is Flow.NEXT:
                frame.returns.append((Item(Const(None)), ()))
    finally:
        machine.stack.pop()
        machine.budget.leave(node, entered_at)
    return frame


def run_uncalled(machine: Machine, function: Function, arguments: dict[str, Value]) -> None:
    """Run a function whose caller is out of sight, and may be a launch."""
    with machine.within(as_kernel(machine, function, arguments)):
        run(machine, function, arguments)


def result_of(frame: Frame) -> Value:
    if frame.is_generator or not frame.returns:
        return Unknown()
    *earlier, (last, _) = frame.returns
    result = last.value
    for (value, _), guards in reversed(earlier):
        result = _either(guards[len(frame.entered_in.guards) :], value, result)
    return result


def _either(guards: tuple[Guard, ...], early: Value, late: Value) -> Value:
    deciding = [guard for guard in guards if guard.kind in ("if", "for")]
    if len(deciding) != 1:
        return choose(object(), early, late)
    key, truth = deciding[0][1:3]
    return choose(key, early, late) if truth else choose(key, late, early)


@CALLABLES.on(Partial)
def _call_partial(machine: Machine, partial: Partial, arguments: Arguments, site: Site) -> Value:
    return machine.call(partial.function, prepend(partial.bound, arguments), site)


@CALLABLES.on(Choice)
def _call_choice(machine: Machine, choice: Choice, arguments: Arguments, site: Site) -> Value:
    return machine.for_each(choice, lambda callee: machine.call(callee, arguments, site))


@CALLABLES.on(Unknown)
def call_unknown(machine: Machine, callee: Value, arguments: Arguments, site: Site) -> Value:
    if callee.term and callee.term.op == "pl.when":
        machine.note("call-when-result", site, Item(callee))
    for value in (callee, *arguments.values):
        escape(value)
    if machine.context.launch:
        machine.note("unknown-call", site)
    return machine.may_inspect(arguments)


def finish(machine: Machine, first_deferred: int = 0, first_closure: int = 0) -> None:
    """Evaluate the launches, specs and closures that nothing in sight has used."""
    while len(machine.deferred) > first_deferred or len(machine.closures) > first_closure:
        if len(machine.deferred) > first_deferred:
            machine.deferred.pop()()  # the latest first: a launch before the specs that it takes
            continue
        function = machine.closures.pop()
        if not function.called and not function.made_in.muted:
            with machine.within(function.made_in._replace(detached=True)):
                unknown = Arguments(more_positional=True, more_keywords=True)
                if _worth_following(machine, function):
                    run_uncalled(machine, function, bind(function, unknown))
                else:
                    machine.lose_track()


def skip(machine: Machine, code: cst.CSTNode) -> None:
    """Remember that `code` has not been evaluated, for want of arguments that reach it."""
    frame = machine.frame
    while frame.parent and frame.parent.parent:
        frame = frame.parent
    if frame.function:
        machine.budget.skip(code, frame.function.node)
