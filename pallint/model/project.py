"""Finds and reads the other modules of the project that a file imports."""

import os
from functools import cached_property

from pallint.model.graph import Module
from pallint.source.folders import Folders
from pallint.source.loading import read_bytes
from pallint.source.syntax import SyntaxTree
from pallint.source.text import Source, SourceError

_LARGEST_IMPORT = 1_000_000  # bytes


class ProjectModules:
    """The modules that one file can reach. They are read, never imported."""

    def __init__(self, main: Module, *, sketches: bool) -> None:
        self.main, self._sketches = main, sketches
        self._unsaved = main.tree.source.unsaved if main.tree else {}
        self._modules: dict[str, Module | None] = {main.path: main}

    @property
    def dependencies(self) -> tuple[str, ...]:
        """Each path that was tried: a file appearing there would change the result too."""
        return tuple(path for path in self._modules if path != self.main.path)

    @cached_property
    def _search_path(self) -> list[str]:
        folder = os.path.dirname(self.main.path)  # even in a package, it may be run as a script
        return list(dict.fromkeys([folder, *Folders().import_path(folder)]))

    def top_level(self, name: str) -> Module | None:
        """Returns the module of that name, unless it depends on how the program is started."""
        if self.main.changes.reorders_imports:
            return None
        found = [self._find(os.path.join(folder, name)) for folder in self._search_path]
        modules = [module for module in found if module and module is not self.main]
        # As in Python, a plain folder counts only if no real module has the name.
        real = [module for module in modules if module.tree] or modules[:1]
        return real[0] if len(real) == 1 else None

    def package_of(self, module: Module, level: int) -> Module | None:
        folder = module.path
        for _ in range(level):
            folder = os.path.dirname(folder)
        return self._find(folder)

    def submodule(self, package: Module, name: str) -> Module | None:
        if os.path.basename(package.path) != "__init__.py":
            return None
        return self._find(os.path.join(os.path.dirname(package.path), name))

    def _find(self, stem: str) -> Module | None:
        initialiser = os.path.join(stem, "__init__.py")
        if not os.path.isdir(stem):
            self._modules.setdefault(stem, None)
            return self._read(f"{stem}.py")
        return self._read(initialiser) or self._read(f"{stem}.py") or Module(initialiser, None)

    def _read(self, path: str) -> Module | None:
        if path not in self._modules:
            self._modules[path] = None
            try:
                data = self._unsaved.get(path)
                if data is None and os.path.isfile(path):
                    data = read_bytes(path)
                if data is not None and len(data) <= _LARGEST_IMPORT:
                    source = Source.from_bytes(path, data)
                    self._modules[path] = Module(path, SyntaxTree(source, is_sketch=self._sketches))
            except SourceError:
                pass  # its names stay unknown; checking that file itself says why
        return self._modules[path]
