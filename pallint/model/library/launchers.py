"""`pallas_call` and the other launchers: from their arguments to a Launch."""

from dataclasses import dataclass

from pallint.catalog.pallas import KERNELS, PIPELINES
from pallint.model.dtypes import dtype_of, kind_of
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, Machine
from pallint.model.graph import Array, Call, Launch, Record, RunningFunction
from pallint.model.library.backends import backends_of, may_use_sparse_core
from pallint.model.library.index_maps import grid_of, run_index_maps
from pallint.model.library.kernels import run_kernel
from pallint.model.library.operands import prefetch_refs
from pallint.model.shapes import shape_of
from pallint.model.signatures import parameters_of
from pallint.model.values import Arguments, Const, Item, Seq, Unknown, Value, int_of, is_const
from pallint.source.site import Site

_SYNONYMS = {"out_type": "out_shape", "scratch_types": "scratch_shapes", "body": "kernel"}
_GRID_SPECS = ("pl.GridSpec", "pltpu.PrefetchScalarGridSpec")


@dataclass(eq=False)
class Launcher(Value):
    """What a launcher returns. Without a kernel, it is a decorator."""

    call: Call
    kernel: Item | None
    used: bool = False


@LIBRARY.on(*KERNELS, *PIPELINES)
def _launcher(machine: Machine, call: Call) -> Value:
    kernel = None if call.name == "pl.core_map" else call.item(0)
    return _with_kernel(machine, call, kernel) if kernel else Launcher(call, None)


def _with_kernel(machine: Machine, call: Call, kernel: Item) -> Value:
    launcher, context = Launcher(call, kernel), machine.context
    callers = _callers(machine)
    is_in_loop = bool(machine.frame.iterations)

    def launch_unseen() -> None:
        if not launcher.used:
            with machine.within(context):
                for launch in _launch(machine, call, kernel, None):
                    launch.callers = callers
                    for run in launch.index_maps if is_in_loop else ():
                        run.stale_names = {}  # it may well have been called in its own pass

    machine.deferred.append(launch_unseen)
    return launcher


@CALLABLES.on(Launcher)
def _call(machine: Machine, launcher: Launcher, arguments: Arguments, site: Site) -> Value:
    call = launcher.call
    if launcher.kernel is None:
        if not arguments.positional:
            return Unknown()
        if call.name != "pl.core_map":
            return _with_kernel(machine, call, arguments.positional[0])
        _launch(machine, call, arguments.positional[0], Arguments())
        return Const(None)
    launcher.used = True
    launches = _launch(machine, call, launcher.kernel, arguments)
    if call.name in PIPELINES or len(launches) != 1:
        return Unknown()
    return _outputs(machine, launches[0].value("out_shape") or Unknown())


def _callers(machine: Machine) -> tuple[RunningFunction, ...]:
    return tuple(
        (frame.function, frame.arguments) for frame in machine.stack[::-1] if frame.function
    )


def _outputs(machine: Machine, declared: Value) -> Value:
    declared = machine.plain(declared)
    if type(declared) is Seq and declared.exact:
        return Seq([Item(_outputs(machine, part)) for part in declared.values], declared.is_list)
    if type(declared) is not Record:
        return Unknown()
    dtype = dtype_of(declared)
    return Array(shape_of(declared), dtype, kind_of(dtype), machine.context.home)


def _settings(call: Call) -> dict[str, Item]:
    given = dict(zip(parameters_of(call.name), call.arguments.positional, strict=False))
    return {
        _SYNONYMS.get(name, name): item for name, item in (given | call.arguments.keywords).items()
    }


def _launch(machine: Machine, call: Call, kernel: Item, operands: Arguments | None) -> list[Launch]:
    """One launch for each kernel and `grid_spec` that the call may have been given."""
    launches: list[Launch] = []
    settings = _settings(call)

    def with_grid_spec(grid_spec: Value) -> Value:
        return machine.for_each(kernel.value, lambda callee: start(grid_spec, callee))

    def start(grid_spec: Value, callee: Value) -> Value:
        launch = Launch(call, machine.context, operands, dict(settings), call.arguments.exact)
        launch.settings["kernel"] = Item(callee, kernel.site)
        launch.callers = _callers(machine)
        _merge_grid_spec(launch, grid_spec)
        if launch.is_pipeline and operands and _may_bring_buffers(operands):
            launch.settled = False
        launches.append(launch)
        _evaluate(machine, launch, callee)
        return callee

    machine.for_each(call.value("grid_spec") or Const(None), with_grid_spec)
    return launches


def _may_bring_buffers(operands: Arguments) -> bool:
    """Returns whether a pipeline may get `allocations`, which carry specs of their own."""
    return operands.more_keywords or "allocations" in operands.keywords


def _merge_grid_spec(launch: Launch, grid_spec: Value) -> None:
    if type(grid_spec) is Record and grid_spec.call.name in _GRID_SPECS:
        launch.settings |= _settings(grid_spec.call)
        launch.settled = grid_spec.call.arguments.exact
    elif not is_const(grid_spec, None):
        launch.settled = False


def _evaluate(machine: Machine, launch: Launch, kernel: Value) -> None:
    launch.backends = backends_of(machine, launch)
    launch.sparse_core = "tpu" in launch.backends and may_use_sparse_core(machine, launch)
    grid, prefetch = launch.value("grid"), launch.value("num_scalar_prefetch")
    if grid or launch.settled:
        launch.grid = grid_of(grid and machine.plain(grid))
    if prefetch:
        launch.prefetch = int_of(machine.plain(prefetch))
    elif not launch.settled and launch.launcher == "pl.pallas_call" and grid is None:
        launch.prefetch = None
    if not machine.context.muted:
        machine.model.launches.append(launch)
    run_index_maps(machine, launch, prefetch_refs(machine, launch))
    launch.buffers.clear()  # the kernel gets refs of its own
    run_kernel(machine, launch, kernel)
