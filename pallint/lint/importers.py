"""Finds the files that may launch the kernels of another, so that one file can be checked alone."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from pallint.lint.cache import Cache
from pallint.lint.scans import imports_of, is_relevant, is_self_contained
from pallint.project.discovery import Input, files_around
from pallint.project.project import Project


def awaits_a_launch(each: Input, cache: Cache) -> bool:
    """Whether a file that imports this one may find something in it that it does not itself."""
    stem, suffix = os.path.splitext(os.path.basename(each.filename))
    is_module = suffix == ".py" and stem.isidentifier()
    return each.is_named and is_module and not cache.scan(is_self_contained, each)


class Importers:
    """Who imports whom, among the files around `modules` that `check .` would come to read."""

    def __init__(
        self, project: Project, modules: Iterable[str], inputs: Mapping[str, Input], cache: Cache
    ) -> None:
        self._project = project
        files = {each.filename: each for each in files_around(project, modules)}
        self._checked = {
            name for name, each in files.items() if cache.scan(is_relevant, inputs.get(name, each))
        }
        files |= inputs
        self._importers: dict[str, set[str]] = defaultdict(set)
        reached, todo = set(self._checked), list(self._checked)
        for importer in todo:  # grows as their imports are found
            for name in cache.scan(imports_of, files[importer]):
                for module in self._modules_named(name, os.path.dirname(importer), files):
                    self._importers[module].add(importer)
                    if module not in reached:
                        reached.add(module)
                        todo.append(module)

    def of(self, *modules: str) -> set[str]:
        """The files that use Pallas and import one of `modules`, directly or through others."""
        found: set[str] = set()
        todo = list(modules)
        for module in todo:
            todo += self._importers[module] - found
            found |= self._importers[module]
        return found & self._checked

    def _modules_named(self, name: str, folder: str, files: Container[str]) -> Iterator[str]:
        """In each place where it is looked for, the module that the most of `name` leads to."""
        dotted = name.lstrip(".")
        if level := len(name) - len(dotted):
            bases = [os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1)))]
        else:
            bases = [folder, *self._project.folders.import_path(folder)]
        parts = dotted.split(".")
        for base in bases:
            stems = [os.sep.join([base, *parts[:n]]) for n in range(len(parts), -bool(level), -1)]
            paths = (stem + end for stem in stems for end in (f"{os.sep}__init__.py", ".py"))
            if found := next((path for path in paths if path in files), None):
                yield found
