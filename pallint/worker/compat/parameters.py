"""The parameters of a launch's equation and the arguments of a launcher, on every release."""

import functools
import gc
import importlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import jax
from jax._src.frozen_dict import FrozenDict
from jax.extend.core import Jaxpr, Primitive

from ..conventions import bare_calls_are_tritons, has_triton
from ..protocol import CapturedLaunch
from .equations import walk
from .frames import is_jax_file
from .names import installed_release

Params = Mapping[str, Any]

_PACKAGES = {
    "jax._src.pallas.mosaic.": "tpu",
    "jax._src.pallas.mosaic_gpu.": "mosaic-gpu",
    "jax._src.pallas.triton.": "triton",
}
# Before 0.9, `pallas_call` takes these as `backend=`.
_OLD_NAMES = {"tpu": "mosaic_tpu", "mosaic-gpu": "mosaic_gpu", "triton": "triton"}
_WORKER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
HOLDERS = ("in_specs", "out_specs", "scratch_shapes", "transforms")


def held_by(value: object) -> Iterator[object]:
    """A launcher's argument, and what it holds: the specs of a grid spec, the items of a list."""
    yield value
    if isinstance(value, Mapping):
        inside = list(value.values())
    elif isinstance(value, list | tuple):
        inside = list(value)
    elif type(value).__module__.startswith("jax._src.pallas"):
        inside = [getattr(value, name) for name in HOLDERS if hasattr(value, name)]
    else:
        return
    for item in inside:
        yield from held_by(item)


def backend_of_arguments(launcher: object, arguments: Params) -> str | None:
    """The launcher's own backend, or that of its compiler parameters, mesh, specs or scratch."""
    others = [value for name, value in arguments.items() if name != "interpret"]
    held = list(held_by([arguments.get("compiler_params"), *others]))
    spaces = [vars(value).get("memory_space") for value in held if hasattr(value, "__dict__")]
    return _owner(launcher.__module__) or _named(arguments) or _first_owner([*held, *spaces])


def backend_of_equation(params: Params) -> str | None:
    """The backend that a traced launch needs: its parameters, then the memory of its refs."""
    refs = (var.aval for jaxpr in kernels(params) for var in jaxpr.invars)
    spaces = (getattr(aval, "memory_space", None) for aval in refs)
    given = held_by(params["compiler_params"])
    return _named(params) or _first_owner([*given, *meshes(params), *spaces])


def settings(params: Params, backend: str) -> Any:
    """The compiler parameters, or None. Before 0.9, an equation holds those of each backend."""
    given = params["compiler_params"]
    return given.get(_OLD_NAMES[backend]) if isinstance(given, Mapping) else given


def _named(params: Params) -> str | None:
    return next((ours for ours, name in _OLD_NAMES.items() if params.get("backend") == name), None)


def _owner(module_name: str) -> str | None:
    return next(
        (name for prefix, name in _PACKAGES.items() if module_name.startswith(prefix)), None
    )


def _first_owner(values: Iterable[object]) -> str | None:
    return next(filter(None, (_owner(type(value).__module__) for value in values)), None)


def meshes(params: Params) -> list[Any]:
    return [mesh for mesh in params.get("meshes") or [params.get("mesh")] if mesh is not None]


def _is_bare(primitive: Primitive, params: Params) -> bool:
    return primitive.name == "pallas_call" and params["compiler_params"] is None


def runnable_backend(backend: str, primitive: Primitive, params: Params) -> str:
    """Returns the backend that would run it: newer releases give a bare call to Triton."""
    is_triton_only = _is_bare(primitive, params) and bare_calls_are_tritons(installed_release())
    return "triton" if backend == "mosaic-gpu" and is_triton_only else backend


def default_on_gpu() -> str:
    """What JAX makes of a `pallas_call` without compiler parameters."""
    has_choice = not bare_calls_are_tritons(installed_release())
    uses_mosaic = has_choice and jax.config.values.get("jax_pallas_use_mosaic_gpu")
    return "mosaic-gpu" if uses_mosaic else "triton"


def for_chip(primitive: Primitive, params: Params, backend: str) -> dict[str, Any]:
    """Returns parameters that name the backend, since JAX's choice changes between releases."""
    changed = {**params, "interpret": False}
    if "backend" in params:
        changed["backend"] = _OLD_NAMES[backend]
    elif _is_bare(primitive, params) and backend != "tpu" and has_triton(installed_release()):
        module = importlib.import_module(f"jax.experimental.pallas.{_OLD_NAMES[backend]}")
        changed["compiler_params"] = module.CompilerParams()
    return changed


def kernels(params: Params) -> list[Jaxpr]:
    return list(params.get("jaxprs") or [params["jaxpr"]])


def source_of(params: Params) -> str:
    """Returns the kernel's name and the line of its definition."""
    return str(kernels(params)[0].debug_info.func_src_info)


def prints(params: Params) -> bool:
    return any("Debug" in type(e).__name__ for kernel in kernels(params) for e in kernel.effects)


def with_kernel(params: Params, kernel: Jaxpr) -> dict[str, Any]:
    """Returns the parameters with a kernel of pallint's, which `debug` must not print."""
    body = {"jaxprs": (kernel,)} if "jaxprs" in params else {"jaxpr": kernel}
    return {**params, **body, "debug": False}


def passes_semaphores(launch: CapturedLaunch) -> bool:
    return any("sem" in str(each.dtype) for each in (*launch.in_avals, *launch.params["out_avals"]))


def aliases(params: Params) -> list[tuple[int, int]]:
    """The positions of each operand and result that share their memory."""
    first = getattr(params.get("grid_mapping"), "num_dynamic_grid_bounds", 0)
    return [(first + i, o) for i, o in dict(params["input_output_aliases"]).items()]


def tag_of(params: Params, key: str) -> str | None:
    return dict(params.get("metadata") or {}).get(key)


def with_tag(params: Params, key: str, tag: str | None) -> dict[str, Any]:
    """Returns them with a tag in `metadata`, which transformations keep. None takes it off."""
    metadata = {**(params.get("metadata") or {}), key: tag}
    if tag is None:
        del metadata[key]
    return {**params, "metadata": FrozenDict(metadata) if metadata else None}


def identity(params: Params) -> list[str]:
    """Returns all that bears on a launch's verdict, in words that are alike in every process."""
    inner = [each.params for kernel in kernels(params) for each in walk(kernel)]
    mappings = [each["grid_mapping"] for each in (params, *inner) if each.get("grid_mapping")]
    blocks = (block for mapping in mappings for block in mapping.block_mappings)
    pieces = [
        [mapping.grid for mapping in mappings],
        [(each.block_shape, each.pipeline_mode, _text(each.index_map_jaxpr)) for each in blocks],
        [(dict(mesh.shape), getattr(mesh, "cluster", None)) for mesh in meshes(params)],
        [list(_settings_of(each["mgpu_fn"], {})) for each in inner if "mgpu_fn" in each],
        *(params[name] for name in ("out_avals", "compiler_params", "input_output_aliases")),
        *map(_text, kernels(params)),
    ]
    return [re.sub(r" at 0x\w+", "", str(each)) for each in pieces]


def _settings_of(value: Any, seen: dict[int, object]) -> Iterator[object]:
    """Yields all that a function can reach through its closure, its defaults and its globals."""
    if (held := _held_in(value)) is None:
        yield value
    elif id(value) not in seen:
        seen[id(value)] = value
        for each in held:
            yield from _settings_of(each, seen)
    else:
        yield list(seen).index(id(value))


def _held_in(value: Any) -> Iterable[Any] | None:
    """Returns None for a value that prints all that there is to it."""
    if isinstance(value, FunctionType):
        code = value.__code__
        is_machinery = is_jax_file(code.co_filename) or code.co_filename.startswith(_WORKER)
        named = [] if is_machinery else map(value.__globals__.get, _names(code))
        defaults = value.__defaults__, value.__kwdefaults__
        return code.co_firstlineno, value.__closure__, *defaults, *named
    if isinstance(value, CellType | MethodType | functools.partial):
        return gc.get_referents(value)
    if isinstance(value, Mapping):
        return *value.keys(), *value.values()
    if isinstance(value, tuple | list):
        return value
    is_opaque = hasattr(value, "__dict__") and repr(value) == object.__repr__(value)
    return vars(value).items() if is_opaque else None


def _names(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _text(value: Any) -> str:
    """Returns a jaxpr or a parameter in full. JAX's own notation is slow, and leaves things out."""
    if type(value) in (tuple, list):
        return f"({','.join(map(_text, value))})"
    if not hasattr(value, "eqns"):
        return str(value)
    jaxpr, names, types = getattr(value, "jaxpr", value), dict[int, int](), dict[Any, str]()

    def name(atom: Any) -> object:
        if not hasattr(atom, "val") and id(atom) in names:
            return names[id(atom)]
        names[id(atom)] = len(names)
        kind = types.get(atom.aval) or types.setdefault(atom.aval, repr(atom.aval))
        return f"{getattr(atom, 'val', '')}:{kind}"

    words = [*map(name, (*jaxpr.constvars, *jaxpr.invars))]
    for each in jaxpr.eqns:
        words += each.primitive.name, *map(name, (*each.invars, *each.outvars))
        words += (f"{key}={_text(own)}" for key, own in each.params.items())
    return f"{{{' '.join(map(str, [*words, *map(name, jaxpr.outvars)]))}}}"


def collective_id(params: Mapping[str, Any]) -> int | None:
    """Launches with the same one share a barrier semaphore."""
    return getattr(settings(params, "tpu"), "collective_id", None)
