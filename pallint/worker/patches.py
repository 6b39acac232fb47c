"""Every patch on JAX, with its reason. `tests/worker/test_patches.py` fails on any other.

Patches of one target nest: a later one is called first.
"""

from functools import partial

from .callers import holes
from .capture import amounts, gradients, launchers, lowering, runs
from .chip import devices, hardware, host_code
from .compat import arrays, computations, runtime
from .compat.names import MPMD, PALLAS_CALL, PALLAS_CORE, Private
from .errors import inline, meshes, origins, variables
from .process.patching import Patch, calls, differentiates, lowers, wraps
from .results import comparisons, lineage, stand_ins

_BRIDGE = "jax._src.xla_bridge"
_PXLA = "jax._src.interpreters.pxla"
_PRIMITIVES = "jax._src.pallas.primitives"
_GPU_CORE = "jax._src.pallas.mosaic_gpu.core"
_GPU_PRIMITIVES = "jax._src.pallas.mosaic_gpu.primitives"

_LAUNCHES = Private(PALLAS_CALL, "pallas_call_p"), Private(MPMD, "mpmd_map_p", since=(0, 9, 2))
_DOT = Private("jax._src.lax.lax", "dot_general_p")
_ARRAY = Private("jax._src.array", "ArrayImpl")
_TRANSFER = Private("jax._src.dispatch", "_batched_device_put_impl")
_SET_UP_CLASSES = {
    Private(PALLAS_CORE, "BlockSpec"): "block",
    Private(PALLAS_CORE, "MemoryRef"): "scratch",
    Private("jax._src.pallas.mosaic.core", "CompilerParams"): "params",
    Private(_GPU_CORE, "BlockSpec"): "block",
    Private(_GPU_CORE, "GPUMemoryRef"): "scratch",
    Private(_GPU_CORE, "WGMMAAccumulatorRef"): "scratch",
    Private(_GPU_CORE, "TilingTransform"): "tiling",
    Private(_GPU_CORE, "SwizzleTransform"): "swizzle",
    Private(_GPU_CORE, "CompilerParams"): "params",
    Private(_GPU_PRIMITIVES, "ShapeDtypeStruct"): "return type",
    Private("jax._src.pallas.triton.core", "CompilerParams", last=(0, 12, 1)): "params",
}

PATCHES = (
    # The pretend chip.
    Patch(
        "Only CPUs may start, as many as the program is to see.",
        wraps(hardware.starting_cpus),
        [Private(_BRIDGE, "backends")],
    ),
    Patch(
        "A program that asks for the chip's backend by name gets the CPU's.",
        wraps(hardware.giving_the_cpu),
        [Private(_BRIDGE, "_get_backend_uncached")],
    ),
    Patch(
        "JAX resolves `gpu` only if one is present.",
        wraps(hardware.taking_gpus_for_cuda),
        [Private(_BRIDGE, "canonicalize_platform")],
    ),
    Patch(
        "With no backend to ask, Mosaic lowers for a month-old libtpu, and cannot call back.",
        wraps(hardware.with_a_runtime),
        [Private("jax._src.interpreters.mlir", "ModuleContext.get_backend")],
    ),
    Patch(
        "A `jit`'s `compiler_options` are for the chip's compiler, and the CPU's refuses them.",
        wraps(runtime.without_overrides),
        [Private("jax._src.compiler", "get_compile_options")],
    ),
    Patch(
        "Without CUPTI, a benchmark or an autotuner would stop at its first launch.",
        wraps(lambda _: hardware.measure),
        [Private("jax.experimental.mosaic.gpu.profiler", "Cupti.measure")],
    ),
    Patch(
        "JAX's GPU kernels ask the CUDA plugin for its version as they are traced.",
        wraps(lambda installed: installed or hardware.CUDA_VERSIONS),
        [Private("jax._src.lib", "cuda_versions")],
    ),
    Patch(
        "Pallas, and the guards of programs and tests, ask a device what it is.",
        calls(devices.disguise_devices),
        [Private("jax._src.lib", "xla_client.Device")],
    ),
    Patch(
        "They ask its client too.",
        calls(devices.disguise_clients),
        [Private("jax._src.lib", "xla_client.Client")],
    ),
    Patch(
        "A mesh of CPUs describes its devices without a core count, which Pallas needs.",
        wraps(devices.with_cores),
        [Private("jax._src.mesh", "AbstractDevice.__init__")],
    ),
    # The code around the kernels, which was written to run on a chip.
    Patch(
        "Tests expect a reference to round as the kernel does, on the chip's one matrix unit.",
        lowers(host_code.summing_as_kernels),
        [_DOT],
    ),
    Patch(
        "The CPU lacks the chips' narrow types and algorithms of multiplication.",
        lowers(host_code.on_any_operands),
        [_DOT, Private(_DOT.module, "ragged_dot_general_p")],
    ),
    Patch(
        "A product that takes a chip a moment may take the CPU hours.",
        lowers(host_code.skipping_large_products),
        [_DOT],
    ),
    Patch(
        "The CPU has no cuDNN.",
        wraps(host_code.without_cudnn),
        [Private("jax._src.nn.functions", "dot_product_attention")],
    ),
    Patch(
        "XLA has no such collective for the CPU.",
        lowers(partial(host_code.lowering_as, host_code.ragged_all_to_all)),
        [Private("jax._src.lax.parallel", "ragged_all_to_all_p")],
    ),
    Patch(
        "XLA cannot pin a buffer on the CPU.",
        lowers(partial(host_code.lowering_as, lambda array, **_: array)),
        [Private("jax._src.state.primitives", p, since=(0, 10, 2)) for p in ("pin_p", "unpin_p")],
    ),
    # Capturing launches.
    Patch(
        "Only here is the user's call known. A kernel that fails to trace must not end the run.",
        wraps(launchers.watched),
        [
            Private(PALLAS_CALL, "pallas_call"),
            Private(PALLAS_CORE, "core_map"),
            Private("jax._src.pallas.helpers", "kernel", since=(0, 8, 3)),
            Private("jax._src.pallas.mosaic.sc_core", "kernel", last=(0, 8, 0)),
            Private(_GPU_CORE, "kernel"),
        ],
    ),
    Patch(
        "A tag leads from a launch's equation back to that call.",
        wraps(partial(lowering.tagging, is_launch=True)),
        [each.member("bind") for each in _LAUNCHES],
    ),
    Patch(
        "So it does for a `core_map`, of which JAX makes a launch later.",
        wraps(partial(lowering.tagging, is_launch=False)),
        [Private(PALLAS_CORE, "core_map_p.bind", last=(0, 11, 0))],
    ),
    Patch(
        "The launch is checked as the chip would get it, and a callback takes its place.",
        lowers(lowering.capturing),
        _LAUNCHES,
    ),
    Patch(
        "To compile a lone launch's callback would cost more than to check the launch.",
        wraps(partial(computations.offering_first, lowering.without_xla)),
        [Private("jax._src.pjit", "_pjit_call_impl_python")],
    ),
    Patch(
        "JAX's error for a missing derivative comes late, and names no line.",
        differentiates(gradients.guarded),
        _LAUNCHES,
    ),
    Patch(
        "JAX casts a semaphore's amount, the second argument, to int32 in silence.",
        wraps(amounts.watched),
        [
            Private(_PRIMITIVES, "semaphore_wait"),
            Private(_PRIMITIVES, "semaphore_signal"),
            Private(_GPU_PRIMITIVES, "semaphore_wait", since=(0, 10, 2)),
            Private(_GPU_PRIMITIVES, "semaphore_signal", since=(0, 10, 2)),
            Private(_GPU_PRIMITIVES, "semaphore_signal_multicast", since=(0, 8, 0)),
        ],
    ),
    # Following results through the program.
    Patch(
        "A computation's jaxpr shows what it does with a launch's results.",
        wraps(partial(computations.watching, runs.Computation)),
        [Private(_PXLA, "lower_sharding_computation")],
    ),
    Patch(
        "A launch that JAX drops as unused is still checked, with the code around it.",
        wraps(runs.outlining),
        [Private(_PXLA, "_dce_jaxpr")],
    ),
    Patch(
        "A launch on refs has results only once JAX has discharged them.",
        wraps(computations.noting_discharge),
        [Private(_PXLA, "_discharge_refs_jaxpr")],
    ),
    Patch(
        "Each run of a computation hands the lineage and the holes of its arguments on.",
        wraps(computations.running_watched),
        [Private(_PXLA, "MeshComputation.compile")],
    ),
    Patch("`device_put` hands an array's lineage on.", wraps(lineage.passing_on), [_TRANSFER]),
    Patch("It hands its holes on too.", wraps(holes.passing_on), [_TRANSFER]),
    Patch(
        "To read an array uses its holes, and ends the program if the array is made up.",
        calls(partial(arrays.watch_reads, partial(stand_ins.on_read, holes.read))),
        [_ARRAY],
    ),
    Patch(
        "What JAX says of a program with callbacks is not what it would say on the chip.",
        wraps(stand_ins.undescribed),
        [
            Private("jax._src.stages", name)
            for name in (
                *("Lowered.as_text", "Lowered.compiler_ir", "Lowered.cost_analysis"),
                *("Compiled.as_text", "Compiled.cost_analysis", "Compiled.memory_analysis"),
            )
        ],
    ),
    Patch(
        "A comparison that fails is led back to the kernel.",
        wraps(comparisons.predicate),
        [Private("jax.numpy", name) for name in comparisons.PREDICATES],
    ),
    # The places and the words of findings.
    *(
        Patch(
            "JAX does not keep the line on which this was written.",
            wraps(partial(origins.stamping, kind)),
            [owner.member("__init__")],
            is_needed=False,
        )
        for owner, kind in _SET_UP_CLASSES.items()
    ),
    Patch(
        "JAX has no name for a ref that a kernel unpacks from `*args` or a tuple.",
        wraps(variables.noting),
        [Private("jax._src.interpreters.partial_eval", "JaxprStackFrame.add_eqn")],
        is_needed=False,
    ),
    Patch(
        "A deprecation would be blamed on the wrapper that these patches put around a function.",
        wraps(origins.past_wrappers),
        [Private("jax._src.deprecations", "warn")],
        is_needed=False,
    ),
    Patch(
        "A block's dtype is known only when its spec meets an array.",
        wraps(origins.noting_blocks),
        [Private(PALLAS_CORE, "BlockSpec.to_block_mapping")],
        is_needed=False,
    ),
    Patch(
        "A pipeline takes a float from an index map, and fails later with no word of the map.",
        wraps(origins.noting_floats),
        [Private(PALLAS_CORE, "_IndexMapFunc.__call__")],
        is_needed=False,
    ),
    Patch(
        "JAX words a body's wrong result in eight ways, some of them misleading.",
        wraps(inline.watched),
        [Private(_GPU_PRIMITIVES, "inline_mgpu")],
        is_needed=False,
    ),
    Patch(
        "A mesh spreads launches that lie far from the line that sets it.",
        wraps(meshes.watched),
        [Private("jax._src.sharding_impls", "set_mesh.__init__")],
        is_needed=False,
    ),
)
