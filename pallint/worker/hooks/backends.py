"""Works out which backend a launch is written for."""

from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import jax

from ..compat import names
from .origins import held_by
from .state import PALLAS_PACKAGES, STATE, family_of

_PUBLIC_MODULES = {
    "tpu": "tpu",
    "tpu_sc": "tpu",
    "mosaic_gpu": "mosaic-gpu",
    "triton": "triton",
}
_BARE_CALLS_ARE_TRITONS = (0, 11, 2)
_NOT_EVIDENCE = ("interpret",)


def _owner(module_name: str) -> str | None:
    packages = names.BACKEND_PACKAGES.items()
    return next((backend for prefix, backend in packages if module_name.startswith(prefix)), None)


def _first_owner(values: Iterable[object]) -> str | None:
    return next(filter(None, (_owner(type(value).__module__) for value in values)), None)


def from_arguments(launcher: Any, arguments: Mapping[str, Any]) -> str | None:
    """The launcher's own backend, or that of its compiler parameters, mesh, specs or scratch."""
    others = [value for name, value in arguments.items() if name not in _NOT_EVIDENCE]
    held = list(held_by([arguments.get("compiler_params"), *others]))
    spaces = [vars(value).get("memory_space") for value in held if hasattr(value, "__dict__")]
    return _owner(getattr(launcher, "__module__", "")) or _first_owner([*held, *spaces])


def imported_by(namespace: Mapping[str, object]) -> set[str]:
    """The backends whose modules a file imports."""
    names = (value.__name__ for value in list(namespace.values()) if type(value) is ModuleType)
    parts = (name.rpartition(".") for name in names)
    return {
        _PUBLIC_MODULES[module]
        for package, _, module in parts
        if package in PALLAS_PACKAGES and module in _PUBLIC_MODULES
    }


def from_imports(namespace: Mapping[str, object]) -> str | None:
    """The backend whose module the launching file imports, if there is just one."""
    found = imported_by(namespace)
    return found.pop() if len(found) == 1 else None


def from_equation(params: Mapping[str, Any]) -> str | None:
    """The backend that a traced launch needs: its parameters, then what its kernel does."""
    meshes = params.get("meshes") or [params.get("mesh")]
    if found := _first_owner([params.get("compiler_params"), *meshes]):
        return found
    refs = (var.aval for jaxpr in kernel_jaxprs(params) for var in jaxpr.invars)
    return _first_owner(getattr(aval, "memory_space", None) for aval in refs)


def kernel_jaxprs(params: Mapping[str, Any]) -> Iterator[Any]:
    yield from params.get("jaxprs") or [params["jaxpr"]]


def runnable(backend: str, primitive: Any, params: Mapping[str, Any]) -> str:
    """Newer releases give a bare `pallas_call` to Triton, whatever it was written for."""
    is_bare = primitive.name == "pallas_call" and params["compiler_params"] is None
    is_triton_only = is_bare and jax.__version_info__ >= _BARE_CALLS_ARE_TRITONS
    return "triton" if backend == "mosaic-gpu" and is_triton_only else backend


def default_on_gpu() -> str:
    """What JAX makes of a `pallas_call` without compiler parameters."""
    has_choice = jax.__version_info__ < _BARE_CALLS_ARE_TRITONS
    uses_mosaic = has_choice and jax.config.values.get("jax_pallas_use_mosaic_gpu")
    return "mosaic-gpu" if uses_mosaic else "triton"


def requested() -> str | None:
    """The backend that `--target` names, or that `--chip` implies."""
    request = STATE.request
    if request.backend or request.family is None:
        return request.backend
    return "tpu" if request.family == "tpu" else default_on_gpu()


def chosen(shown: str | None, imported: str | None) -> str | None:
    """An import is weak evidence: a file may import `pltpu` and hold portable kernels too."""
    if imported and STATE.request.backend is None and STATE.request.family == family_of(imported):
        return shown or imported
    return shown or requested() or imported
