"""Traced control flow: each body is traced once, with a traced index and carry."""

from dataclasses import dataclass, replace

from pallint.model.choices import condition_of, join, known_truth
from pallint.model.escape import escape
from pallint.model.evaluate.arrays import consume, derived, traced_index
from pallint.model.evaluate.functions import skip
from pallint.model.evaluate.loops import last_of_range
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, Machine
from pallint.model.graph import Array, Call, Function, Record, Surroundings
from pallint.model.library.buffers import scratch_ref
from pallint.model.values import (
    Arguments,
    Const,
    Item,
    Number,
    Seq,
    Symbol,
    Unknown,
    Value,
    items_of,
    tuple_of,
)
from pallint.source.site import Site


@dataclass(eq=False)
class AwaitingBody(Value):
    """What `pl.when(...)` or `pl.loop(...)` returns: a decorator that runs its function."""

    call: Call


@LIBRARY.on("pl.when", "pl.loop", "plsc.parallel_loop", "plgpu.nd_loop")
def _awaiting_body(machine: Machine, call: Call) -> Value:
    return AwaitingBody(call).computed("opener", Symbol(call.name), Unknown())


@CALLABLES.on(AwaitingBody)
def _run_body(machine: Machine, awaiting: AwaitingBody, arguments: Arguments, site: Site) -> Value:
    call = awaiting.call
    if not arguments.positional:
        return Unknown()
    body = arguments.positional[0]
    note = machine.note("when" if call.name == "pl.when" else "loop", call.site, body)
    note.arguments.keywords = {"opener": Item(Record(call))}
    if call.name == "pl.when":
        note.result = _when(machine, call, body.value)
        result = Const(None)
        result.origin = call.site
        return result.computed("pl.when")
    carry = call.value("init_carry") or call.value("carry")
    index = Unknown() if call.name == "plgpu.nd_loop" else traced_index(machine)
    if call.name == "pl.loop" and call.arguments.exact:
        step = call.value("step") or Const(1)
        index.last = last_of_range(call.value("lower"), call.value("upper"), step)
    has_carry = carry is not None and not (type(carry) is Const and carry.value is None)
    carried = [carried_form(machine, carry)] if carry and has_carry else []
    given = Arguments(
        [Item(value) for value in (index, *carried)], more_positional=not call.arguments.exact
    )
    with machine.within(_in_loop(machine, call.site)):
        note.result = machine.call(body.value, given, site)
    escape(note.result, mutable=False)
    return carried_form(machine, carry) if carry and has_carry else Unknown()


def _when(machine: Machine, call: Call, body: Value) -> Value | None:
    condition = call.value("condition") or Unknown()
    consume(machine, call.site, [Item(condition, call.site_of("condition"))])
    truth = known_truth(condition)
    if truth is False and type(condition) is Const and condition.kind == "bool":
        if type(body) is Function:
            body.called = True
            skip(machine, body.node)
        return None
    with machine.within(machine.context if truth else _in_branch(machine, call, condition, True)):
        return machine.apply(body, call.site)


def _in_branch(machine: Machine, call: Call, condition: Value, truth: bool) -> Surroundings:
    key, sense = condition_of(condition)
    # With a Python condition, the body is not even traced unless it holds.
    is_traced = type(condition) is Array or call.name != "pl.when"
    guard = machine.guard(
        "when", call.site, key=("traced", key), truth=truth == sense, condition=condition
    )
    python = [] if is_traced else [machine.guard("if", call.site, key=key, truth=truth == sense)]
    return machine.context.under(*python, guard)


def _in_loop(machine: Machine, site: Site) -> Surroundings:
    return machine.context.under(machine.guard("loop", site))


def carried_form(machine: Machine, value: Value) -> Value:
    """`value` on a later pass of a traced loop: the same type, with other contents."""
    value, home = machine.plain(value), machine.context.home
    if type(value) is Array:
        is_traced = home is not None
        return replace(value, home=home, traced=is_traced, numpy=False, reads=frozenset())
    if isinstance(value, Const | Number) and value.kind:
        # A weakly typed start takes whatever type the body gives it.
        return Array((), None, None, home, traced=home is not None)
    if type(value) is Seq and value.exact:
        parts = [Item(carried_form(machine, part)) for part in value.values]
        return Seq(parts, value.is_list, made_in=machine.context)
    escape(value, mutable=False)
    return value if type(value) is Const else Unknown()


@LIBRARY.on("lax.fori_loop")
def _fori_loop(machine: Machine, call: Call) -> Value | None:
    body, start = call.value("body_fun"), call.value("init_val")
    if body is None or start is None:
        return None
    with machine.within(_in_loop(machine, call.site)):
        index = traced_index(machine)
        index.traced = machine.context.home is not None
        index.last = last_of_range(call.value("lower"), call.value("upper"))
        carry = carried_form(machine, start)
        if type(start) is Array and type(carry) is Array:
            carry.reads = start.reads
        returned = machine.plain(machine.apply(body, call.site, index, carry))
    escape(returned, mutable=False)
    machine.note(
        "fori", call.site, Item(body, call.site_of("body_fun")), Item(start)
    ).result = returned
    result = carried_form(machine, start)
    if type(result) is Array and type(carry) is Array and type(returned) is Array:
        result.reads = carry.reads & returned.reads
    return result


@LIBRARY.on("lax.while_loop")
def _while_loop(machine: Machine, call: Call) -> Value | None:
    test, body, start = call.value("cond_fun"), call.value("body_fun"), call.value("init_val")
    if test is None or body is None or start is None:
        return None
    with machine.within(_in_loop(machine, call.site)):
        for function in (test, body):
            escape(machine.apply(function, call.site, carried_form(machine, start)), mutable=False)
    return carried_form(machine, start)


@LIBRARY.on("lax.scan")
def _scan(machine: Machine, call: Call) -> Value | None:
    body, start = call.value("f"), call.value("init")
    if body is None or start is None or machine.context.launch is None:
        return None
    escape(call.value("xs") or Unknown(), mutable=False)
    with machine.within(_in_loop(machine, call.site)):
        returned = machine.apply(body, call.site, carried_form(machine, start), Unknown())
    escape(returned, mutable=False)
    step = [item.value for item in items_of(returned) or ()][1:]
    stacked = derived(machine, step, None) if step and type(step[0]) is Array else Unknown()
    return tuple_of([carried_form(machine, start), stacked])


@LIBRARY.on("lax.cond")
def _cond(machine: Machine, call: Call) -> Value | None:
    given = call.arguments
    if len(given.positional) < 3 or given.keywords or not given.exact:
        return None
    condition, *branches = given.values[:3]
    operands = [
        carried_form(machine, value) if isinstance(value, Const | Number) else value
        for value in given.values[3:]
    ]
    results = []
    for truth, branch in zip((True, False), branches, strict=True):
        with machine.within(_in_branch(machine, call, condition, truth)):
            results.append(machine.apply(branch, call.site, *operands))
    return carried_form(machine, join(*results))


@LIBRARY.on("pl.run_scoped")
def _run_scoped(machine: Machine, call: Call) -> Value | None:
    given = call.arguments
    if not given.positional:
        return None
    launch = machine.context.launch
    refs = Arguments(
        [Item(scratch_ref(machine, launch, item)) for item in given.positional[1:]],
        {
            name: Item(scratch_ref(machine, launch, item))
            for name, item in given.keywords.items()
            if name != "collective_axes"
        },
        given.more_positional,
        given.more_keywords,
    )
    return machine.call(given.positional[0].value, refs, call.site)


@LIBRARY.on("lax.switch")
def _switch(machine: Machine, call: Call) -> Value | None:
    branches = items_of(call.value(1))
    if branches is None or call.arguments.keywords or not call.arguments.exact:
        return None
    for branch in branches:
        with machine.within(_in_branch(machine, call, Unknown(), True)):
            operands = [carried_form(machine, value) for value in call.arguments.values[2:]]
            escape(machine.apply(branch.value, call.site, *operands), mutable=False)
    return Unknown()
