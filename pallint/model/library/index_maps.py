"""Evaluates the index map of each BlockSpec: for its launch, or on its own if it has none."""

from collections.abc import Iterator

import libcst as cst

from pallint.model.choices import alternatives
from pallint.model.definitions import Instance
from pallint.model.evaluate.arrays import traced_index
from pallint.model.evaluate.functions import enter
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.graph import Call, Function, IndexMap, Launch, Record
from pallint.model.library.buffers import BLOCK_SPECS
from pallint.model.parameters import prepend, signature_of
from pallint.model.shapes import as_shape
from pallint.model.values import (
    Arguments,
    Const,
    Dict,
    Guard,
    Item,
    Seq,
    Shape,
    Unknown,
    Value,
    is_const,
)
from pallint.names.variables import target_names
from pallint.source.site import Site

_MOST_SPECS = 200


@LIBRARY.on(*BLOCK_SPECS)
def _block_spec(machine: Machine, call: Call) -> Value:
    def run_alone() -> None:
        if call not in machine.used_specs:
            with machine.within(call.context):
                _run_spec(machine, call, None, None)

    machine.deferred.append(run_alone)
    return Record(call)


def _specs_in(
    value: Value, guards: tuple[Guard, ...], depth: int = 0
) -> Iterator[tuple[Call, tuple[Guard, ...]]]:
    """Each BlockSpec in a pytree, with the conditions for its being there."""
    for one, under in alternatives(value, guards):
        if type(one) is Record and one.call.name in BLOCK_SPECS:
            yield one.call, under
        elif depth < 4:
            for part, extra in _parts(one):
                yield from _specs_in(part, under + extra, depth + 1)


def _parts(value: Value) -> list[tuple[Value, tuple[Guard, ...]]]:
    if type(value) is Seq:
        return [(part, ()) for part in value.values] + [(i.value, g) for i, g in value.later]
    if type(value) is Dict:
        return [(item.value, ()) for item in value.entries.values()]
    return [(part, ()) for part in value.attributes.values()] if type(value) is Instance else []


def run_index_maps(machine: Machine, launch: Launch, prefetched: list[Value] | None) -> None:
    found: dict[Call, tuple[Guard, ...]] = {}
    for name in ("in_specs", "out_specs"):
        for spec, guards in _specs_in(launch.value(name) or Const(None), machine.context.guards):
            found.setdefault(spec, guards)
    for spec, guards in list(found.items())[:_MOST_SPECS]:
        machine.used_specs.add(spec)
        made_under = tuple(g for g in spec.context.guards if g.kind == "if" and g not in guards)
        with machine.within(machine.context._replace(guards=guards + made_under)):
            _run_spec(machine, spec, launch, prefetched)


def grid_of(value: Value | None) -> Shape | None:
    """The sizes of a `grid=`, whose entries may also be `(name, size)` pairs."""
    grid = () if value is None or is_const(value, None) else as_shape(value)
    if grid is None:
        return None
    return tuple(size.values[-1] if type(size) is Seq and size.items else size for size in grid)


def _run_spec(
    machine: Machine, spec: Call, launch: Launch | None, prefetched: list[Value] | None
) -> None:
    for callee, guards in alternatives(
        spec.value("index_map") or Const(None), machine.context.guards
    ):
        with machine.within(machine.context._replace(guards=guards)):
            block = spec.value("block_shape")
            run = IndexMap(spec, launch, machine.context, block and machine.plain(block))
            if launch and (launch.settled or "grid" in launch.settings):
                grid = launch.value("grid")
                run.grid = grid_of(grid and machine.plain(grid))
            if not machine.context.muted:
                machine.model.index_maps.append(run)
            if launch:
                launch.index_maps.append(run)
            if type(callee) is not Const:
                with machine.within(machine.context._replace(index_map=run)):
                    _run_map(machine, run, callee, prefetched)


def _run_map(
    machine: Machine, run: IndexMap, callee: Value, prefetched: list[Value] | None
) -> None:
    signature = signature_of(callee)
    known_count = run.grid is not None and prefetched is not None
    rank = len(run.grid) if run.grid is not None else 1
    if run.grid is None and signature and prefetched is not None and signature.fixed_count:
        rank = max(signature.fixed_count - len(prefetched), 0)
    run.indices = [traced_index(machine).computed("grid index", Const(at)) for at in range(rank)]
    values = [*run.indices, *(prefetched if known_count and prefetched else ())]
    given = Arguments([Item(value) for value in values], more_positional=not known_count)
    if signature is None:
        results = [Item(machine.call(callee, given, run.spec.site), run.spec.site_of("index_map"))]
    else:
        run.function = signature.function
        run.stale_names = _stale_names(signature.function)
        run.mismatch = signature.mismatch(len(values)) if known_count else None
        if run.mismatch:
            given = Arguments(more_positional=True)
        if given.more_positional:
            given = _keeping_defaults(signature.open_parameters, given)
        frame = enter(machine, signature.function, prepend(signature.bound, given))
        results = [item for item, _ in frame.returns] if frame and not frame.is_generator else []
    run.results = [
        Item(value, site)
        for result, site in results
        for value, _ in alternatives(result, machine.context.guards)
    ]


def _keeping_defaults(parameters: list[cst.Param], given: Arguments) -> Arguments:
    """Returns an index map's arguments for an unknown grid, which leave `n=n` alone."""
    required = sum(not parameter.default for parameter in parameters)
    if required == len(parameters):
        return given
    unknown = [Item(Unknown()) for _ in range(required)]
    return Arguments([*given.positional, *unknown][:required])


def _stale_names(function: Function) -> dict[str, Site]:
    targets = [iteration.target for iteration in function.iterations if iteration.superseded]
    return {name: target for target in targets for name in target_names(target.node)}
