"""Changes modules as they are imported, so that a program loads only what it would anyway."""

import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ..protocol import Event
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
            _apply(patch, module)


def _apply(patch: Patch, module: ModuleType) -> None:
    """A JAX that lacks something costs the check that needs it, and not the user's import."""
    try:
        patch(module)
    except (AttributeError, KeyError) as error:
        STATE.emit(Event("unhooked", f"{module.__name__}: {error}"))


_FINDER = _PatchingFinder()


def after_import(name: str, patch: Patch) -> None:
    """Call `patch` with the module once it is imported, which may be now."""
    if name in sys.modules:
        _apply(patch, sys.modules[name])
        return
    _FINDER.waiting.setdefault(name, []).append(patch)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def replace(module_name: str, name: str, wrap: Callable[[Any], Any]) -> None:
    """Wrap a function of Pallas under every name that Pallas exports it by, if it exists."""

    def patch(module: ModuleType) -> None:
        if (original := vars(module).get(name)) is None:
            return
        wrapped = wrap(original)
        for loaded_name, loaded in list(sys.modules.items()):
            is_pallas = loaded_name.startswith("jax.") and "pallas" in loaded_name
            if is_pallas and vars(loaded).get(name) is original:
                setattr(loaded, name, wrapped)

    after_import(module_name, patch)
