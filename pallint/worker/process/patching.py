"""Changes modules as they are imported, so that a program loads only what it would anyway."""

import functools
import importlib.machinery
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from ..compat.names import Private
from ..protocol import HookMissing
from .state import STATE

Patch = Callable[[ModuleType], None]


class _PatchingFinder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Patch]] = {}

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
            with reporting_misfit(module.__name__):
                patch(module)


_FINDER = _PatchingFinder()


@contextmanager
def reporting_misfit(name: str, is_needed: bool = True) -> Iterator[None]:
    """A hook that does not fit this JAX costs the check that needs it, not the user's import."""
    try:
        yield
    except Exception as error:
        STATE.emit(HookMissing(f"{name}: {type(error).__name__}: {error}", is_needed))


def after_import(name: str, patch: Patch) -> None:
    """Call `patch` with the module once it is imported, which may be now."""
    if name in sys.modules:
        with reporting_misfit(name):
            patch(sys.modules[name])
        return
    _FINDER.waiting.setdefault(name, []).append(patch)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def visit(private: Private, action: Callable[[Any], None]) -> None:
    """Call `action` with one of JAX's objects, once it is defined."""
    _once_defined(private, lambda owner, name: action(getattr(owner, name)))


def wrap(private: Private, wrapper: Callable[[Any], object]) -> None:
    """Replace one of JAX's objects, also in each of its modules that has imported it."""

    def replace(owner: object, name: str) -> None:
        original = getattr(owner, name)
        wrapped = wrapper(original)
        setattr(owner, name, wrapped)
        for module_name, module in list(sys.modules.items()):
            is_jax = module_name.partition(".")[0] == "jax"
            if is_jax and name in vars(module) and vars(module)[name] is original:
                setattr(module, name, wrapped)

    _once_defined(private, replace)


def _once_defined(private: Private, action: Callable[[object, str], None]) -> None:
    def patch(module: ModuleType) -> None:
        *path, name = private.name.split(".")
        if (path[0] if path else name) in vars(module):
            with reporting_misfit(private.module, private.is_needed):
                action(functools.reduce(getattr, path, module), name)
        else:
            _report_absence(private)

    if private.has_module:
        after_import(private.module, patch)
    else:
        _report_absence(private)


def _report_absence(private: Private) -> None:
    if private.is_expected:
        STATE.emit(HookMissing(f"{private.module}.{private.name} is gone", private.is_needed))
