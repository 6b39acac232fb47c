"""What JAX is doing, or was doing when it raised, read from its functions' names and variables."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Literal

from jax.extend.core import Jaxpr, JaxprEqn

from . import names
from .frames import is_jax_file, is_pallas, module_of

_KERNEL_TRACERS = (names.PALLAS_CALL, names.PALLAS_CORE, names.MPMD)
_PROFILER = "/jax/_src/profiler.py"  # in older releases it wraps the function that traces
_LINEARIZERS = ("linearize_from_jvp", "fallback_linearize_rule")
_TRANSFORMS = ("vjp", "_vjp", "jvp", "linearize", "value_and_grad_f", "jacfun")
_CUSTOM_RULES = ("_flatten_fwd", "_flatten_bwd")
_BLOCK_VARIABLES = ("bm", "block_mapping", "spec", "block_spec")
_ABOUT_RESULTS = re.compile(r"index[ _]map|has no attribute 'shape'", re.IGNORECASE)
_NEAR_RULE = 8  # frames between a JVP rule and the code that wants it for reverse mode
_NEAR_BLOCK = 5  # frames between a check of a block and its error

# In each `stack` below, the innermost frame comes first.


def is_inside_kernel(stack: Iterable[FrameType]) -> bool:
    """Returns whether a kernel is being traced. A `core_map` there is no launch."""
    return bool(frames_of_kernel(stack))


def frames_of_kernel(stack: Iterable[FrameType]) -> list[FrameType]:
    """Returns those inside the kernel that is being traced, if one is."""
    frames = [each for each in stack if not each.f_code.co_filename.endswith(_PROFILER)]
    ends = (
        at
        for at, (callee, caller) in enumerate(itertools.pairwise(frames), 1)
        if callee.f_code.co_name.startswith("trace_to_jaxpr")
        and module_of(caller) in _KERNEL_TRACERS
    )
    return frames[: max(ends, default=0)]


def is_for_reverse_mode(stack: Iterable[FrameType]) -> bool:
    """Whether the JVP rule that is running serves `grad` or its like."""
    return any(each.f_code.co_name in _LINEARIZERS for each in itertools.islice(stack, _NEAR_RULE))


def differentiates(frame: FrameType) -> bool:
    is_api = is_jax_file(frame.f_code.co_filename) and module_of(frame).endswith(".api")
    return is_api and frame.f_code.co_name in _TRANSFORMS


def runs_a_custom_rule(frame: FrameType) -> bool:
    """Whether it calls the forward or the backward function of a `custom_vjp`."""
    return is_jax_file(frame.f_code.co_filename) and frame.f_code.co_name in _CUSTOM_RULES


def compiler_options(stack: Iterable[FrameType]) -> dict[str, object]:
    """Returns those of the `jit` that is being lowered."""
    name = "compiler_options_kvs"
    lowering = (each for each in stack if name in each.f_code.co_varnames)
    return dict(next((each.f_locals.get(name) or () for each in lowering), ()))


def equations_in_work(stack: Sequence[FrameType]) -> Iterator[JaxprEqn]:
    found = (frame.f_locals.get("eqn") for frame in stack)
    return (each for each in found if isinstance(each, JaxprEqn))


def traced_jaxpr(stack: Sequence[FrameType]) -> Jaxpr | None:
    found = (frame.f_locals.get(name) for frame in stack for name in ("closed_jaxpr", "jaxpr"))
    opened = (getattr(each, "jaxpr", each) for each in found)
    return next((each for each in opened if isinstance(each, Jaxpr)), None)


def spec_in_work(
    stack: Sequence[FrameType], text: str, is_users: Callable[[object], object]
) -> tuple[Literal["index map", "block"], object] | None:
    """The spec or block mapping behind an error with this text, and which half of it."""
    for depth, frame in enumerate(stack):
        variables = frame.f_locals
        owner = variables.get("self")
        if type(owner).__name__ == "_IndexMapFunc":
            specs = (each.f_locals.get("self") for each in stack[depth:])
            return "index map", next(filter(is_users, specs), owner)
        if frame.f_code.co_name == "to_block_mapping":
            return "index map" if _ABOUT_RESULTS.search(text) else "block", owner
        if depth < _NEAR_BLOCK and "block" in text.lower() and is_pallas(frame):
            mappings = (variables.get(name) for name in _BLOCK_VARIABLES)
            if (mapping := next(filter(is_users, mappings), None)) is not None:
                return "block", mapping
    return None


def mlir_locations(causes: Iterable[BaseException], stack: Sequence[FrameType]) -> list[str]:
    """Where MLIR's verifier points, then the operation that a pass of Mosaic GPU was working on."""
    diagnostics = (each for cause in causes for each in getattr(cause, "error_diagnostics", ()))
    found = (frame.f_locals.get("op", ()) for frame in stack if is_pallas(frame))
    operations = [each for each in found if hasattr(each, "operands")]
    return [str(each.location) for each in (*diagnostics, *operations[:1])]
