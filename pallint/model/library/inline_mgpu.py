"""`plgpu.inline_mgpu`: a body that runs on fragmented arrays, with declared types."""

from dataclasses import dataclass, replace

from pallint.model.dtypes import dtype_of, effective, kind_of, named_dtype
from pallint.model.escape import escape
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, Machine
from pallint.model.graph import Array, Call, Record
from pallint.model.shapes import as_shape, shape_of
from pallint.model.values import Arguments, Item, Seq, Unknown, Value, items_of
from pallint.source.site import Site


@dataclass(eq=False)
class Inlined(Value):
    declaration: Call
    body: Item | None = None


@LIBRARY.on("plgpu.inline_mgpu")
def _declare(machine: Machine, call: Call) -> Value:
    return Inlined(call)


@CALLABLES.on(Inlined)
def _call(machine: Machine, inlined: Inlined, arguments: Arguments, site: Site) -> Value:
    """Recorded as `op.inline_mgpu`, with the keywords `declaration` and `body`."""
    declaration = inlined.declaration
    if inlined.body is None:
        return Inlined(declaration, arguments.positional[0]) if arguments.positional else Unknown()
    note = machine.note("inline_mgpu", site, *arguments.positional)
    note.arguments.more_positional = arguments.more_positional
    note.arguments.keywords = {"declaration": Item(Record(declaration)), "body": inlined.body}
    layouts = [item.value for item in items_of(declaration.value("arg_types")) or ()]
    given = [
        Item(_fragment(machine.plain(item.value), layouts[at] if at < len(layouts) else None))
        for at, item in enumerate(arguments.positional)
    ]
    inner = Arguments([Item(Unknown()), *given], more_positional=arguments.more_positional)
    machine.note("unknown-call", site)
    with machine.within(machine.context._replace(launch=None)):  # Pallas's rules end here
        note.result = machine.call(inlined.body.value, inner, site)
    return _declared(machine, declaration.value("return_type") or Unknown())


def _fragment(value: Value, layout: Value | None) -> Value:
    if type(value) is Array:
        return replace(value, layout=layout, fragment=True, traced=False)
    escape(value)
    return Unknown()


def _declared(machine: Machine, declared: Value) -> Value:
    if type(declared) is Seq and declared.exact:
        return Seq([Item(_declared(machine, part)) for part in declared.values], declared.is_list)
    if type(declared) is not Record:
        return Unknown()
    # The declaration may be the very mistake, so nothing is concluded from its shape or dtype.
    return Array(home=machine.context.home, traced=True, bulk=bool(shape_of(declared)))


@LIBRARY.on("mgpu.FragmentedArray.splat")
def _splat(machine: Machine, call: Call) -> Value:
    dtype = dtype_of(call.value("value"))
    result = Array(as_shape(call.value("shape")), dtype, kind_of(dtype), call, fragment=True)
    return result.computed("splat without layout") if call.lacks("layout") else result


@LIBRARY.on("mgpu.c", "mgpu.utils.c")
def _constant(machine: Machine, call: Call) -> Value:
    dtype = effective(named_dtype(call.value(1)))
    return Array((), dtype, kind_of(dtype), call, fragment=True)
