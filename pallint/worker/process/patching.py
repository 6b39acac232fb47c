"""Changes modules as they are imported, so that a program loads only what it would anyway."""

import functools
import importlib.machinery
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from ..compat.names import Private
from ..protocol import HookMissing
from .state import STATE

OnImport = Callable[[ModuleType], None]
Change = Callable[[Any, str], None]  # of what has this name in a module, a class or a primitive


class Patch(NamedTuple):
    reason: str
    change: Change
    targets: Sequence[Private]
    is_needed: bool = True  # False if it only improves the place or the words of a finding


class _PatchingFinder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[OnImport]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self.waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        for patch in _FINDER.waiting.pop(module.__name__, ()):
            with _reporting_misfit(module.__name__):
                patch(module)


_FINDER = _PatchingFinder()


@contextmanager
def _reporting_misfit(name: str, is_needed: bool = True) -> Iterator[None]:
    """Reports a patch that does not fit this JAX, which must not cost the user's import."""
    try:
        yield
    except Exception as error:
        STATE.emit(HookMissing(f"{name}: {type(error).__name__}: {error}", is_needed))


def after_import(name: str, patch: OnImport) -> None:
    """Call `patch` with the module once it is imported, which may be now."""
    if name in sys.modules:
        with _reporting_misfit(name):
            patch(sys.modules[name])
        return
    _FINDER.waiting.setdefault(name, []).append(patch)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def wraps(wrapper: Callable[[Any], object]) -> Change:
    """Returns a change that replaces an object, also in each of JAX's modules that imports it."""

    def replace(owner: object, name: str) -> None:
        original = getattr(owner, name)
        setattr(owner, name, wrapped := wrapper(original))
        for module_name, module in list(sys.modules.items()):
            is_jax = module_name.partition(".")[0] == "jax"
            if is_jax and name in vars(module) and vars(module)[name] is original:
                setattr(module, name, wrapped)

    return replace


def calls(action: Callable[[Any], None]) -> Change:
    """Returns a change that hands a class or a primitive to `action`, which alters it."""
    return lambda owner, name: action(getattr(owner, name))


def lowers(wrapper: Callable[[Any, Any], Any]) -> Change:
    """Returns a change of a primitive's lowering for the CPU. `wrapper` gets it and its rule."""
    from ..compat.primitives import wrap_cpu_lowering

    return calls(lambda each: wrap_cpu_lowering(each, functools.partial(wrapper, each)))


def differentiates(wrapper: Callable[[Any, Any], Any]) -> Change:
    """Returns a change of a primitive's JVP. `wrapper` gets it and its rule, if it has one."""
    from ..compat.primitives import wrap_jvp

    return calls(lambda each: wrap_jvp(each, functools.partial(wrapper, each)))


def apply(patch: Patch) -> None:
    """Changes each target once its module is imported, or reports that it is gone."""
    for target in patch.targets:
        if target.has_module:
            after_import(target.module, functools.partial(_change, patch, target))
        else:
            _report_absence(patch, target)


def _change(patch: Patch, target: Private, module: ModuleType) -> None:
    *path, name = target.name.split(".")
    if (path[0] if path else name) not in vars(module):
        return _report_absence(patch, target)
    with _reporting_misfit(target.module, patch.is_needed):
        patch.change(functools.reduce(getattr, path, module), name)


def _report_absence(patch: Patch, target: Private) -> None:
    if target.is_expected:
        STATE.emit(HookMissing(f"{target.module}.{target.name} is gone", patch.is_needed))
