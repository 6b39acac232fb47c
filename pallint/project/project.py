"""The settings in force for each file: the nearest pyproject.toml, under the caller's choices."""

import os
from functools import cache, cached_property
from typing import NamedTuple

from pallint.project.jax_version import NEWEST, JaxVersion, JaxVersions
from pallint.project.patterns import Patterns
from pallint.project.selection import Selection, rules_matching
from pallint.project.settings import Layer, Settings, read_settings
from pallint.source.folders import Folders, relative_to
from pallint.target import Target

EXCLUDED_FOLDERS = frozenset(
    {".bzr", ".direnv", ".eggs", ".git", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox"}
    | {".pallint_cache", ".pixi", ".pytest_cache", ".ruff_cache", ".svn", ".tox", ".venv"}
    | {"__pycache__", "__pypackages__", "_build", "dist", "node_modules", "site-packages", "venv"}
)
# The files whose change can change a finding.
WATCHED_FILES = (
    *("*.py", "*.ipynb", "*.toml", "*.lock", ".gitignore", "*baseline.json", "setup.cfg"),
    *("*requirements*.txt", "*requirements*.in", "requirements/*", "constraints*.txt"),
    *("Pipfile", "environment.y*ml", "conda-lock.yml"),
)


class Choices(NamedTuple):
    """What the command line, or another caller, asks for. It outranks the settings."""

    layer: Layer = Layer()
    exclude: tuple[str, ...] | None = None
    extend_exclude: tuple[str, ...] = ()
    force_exclude: bool | None = None
    respect_gitignore: bool | None = None
    config: str | None = None
    isolated: bool = False
    no_cache: bool = False
    cache_dir: str | None = None
    python: str | None = None
    option_prefix: str = "--"  # pytest's plugin has its own


class FileSettings(NamedTuple):
    target: Target = Target()
    selection: Selection = Selection()
    jax: JaxVersion = NEWEST  # the target's, unless the file itself asks for another


class Project:
    """Reads each settings file once, so make a new one after they change."""

    def __init__(self, choices: Choices | None = None, folder: str | None = None) -> None:
        self.choices = choices or Choices()
        self.folder = os.path.abspath(folder or os.getcwd())
        self.settings_in = cache(self._settings_in)
        self.root_of = cache(self._root_of)
        self.folders = Folders()
        self._jax_versions = JaxVersions(self.choices.python)
        self._combined = cache(self._combine)
        self._exclude = Patterns.from_user(self.folder, self.choices.exclude or ())
        self._extend_exclude = Patterns.from_user(self.folder, self.choices.extend_exclude)
        self.settings = self.settings_in(self.folder)

    @cached_property
    def root(self) -> str:
        """The top of the project that the working folder belongs to."""
        return self.root_of(self.folder)

    @property
    def cache_folder(self) -> str | None:
        if self.choices.no_cache:
            return None
        return self.choices.cache_dir or os.path.join(self.root, ".pallint_cache")

    def option_that_asks_for(self, rule: str) -> str:
        return f"`{self.choices.option_prefix}extend-select {rule}`"

    def _settings_in(self, folder: str) -> Settings:
        if self.choices.isolated:
            return Settings()
        if self.choices.config and folder == self.folder:
            chosen = os.path.abspath(os.path.join(folder, self.choices.config))
            return read_settings(chosen, chosen_in=folder) or Settings()
        if self.choices.config:
            return self.settings
        filename, parent = os.path.join(folder, "pyproject.toml"), os.path.dirname(folder)
        if os.path.isfile(filename) and (settings := read_settings(filename)):
            return settings
        return Settings() if parent == folder else self.settings_in(parent)

    def _root_of(self, folder: str) -> str:
        """The nearest folder that marks a project, else the working folder or the import root."""
        if top := self.folders.project_top(folder):
            return top
        if folder == self.folder or relative_to(folder, self.folder):
            return self.folder
        parent = os.path.dirname(folder)
        is_inner = parent != folder and self.folders.is_package(folder)
        return self.root_of(parent) if is_inner else folder

    def asks_for(self, name: str) -> bool:
        """Whether the options or the settings select this very rule, and not a group with it."""
        layers = self.choices.layer, self.settings.layer
        words = (word for each in layers for word in (*(each.select or ()), *each.extend_select))
        return frozenset([name]) in map(rules_matching, words)

    def for_file(self, filename: str) -> FileSettings:
        folder = os.path.dirname(filename)
        settings = self.settings_in(folder)
        overrides = (layer for paths, layer in settings.overrides if paths.covers(filename))
        return self._combined(folder, settings.layer, *overrides)

    def _combine(self, folder: str, base: Layer, *overrides: Layer) -> FileSettings:
        chosen = self.choices.layer
        selection = Selection()
        for layer in (base, *overrides, chosen):
            selection = selection.then(layer.select, layer.extend_select, layer.ignore)
        # As in ruff, --select does not bring back what is ignored for a path.
        for layer in overrides if chosen.select is not None else ():
            selection = selection.then(None, (), layer.ignore)
        layers = (chosen, *reversed(overrides), base)
        backend = next((layer.target for layer in layers if layer.target), None)
        chips = next((layer.chip for layer in layers if layer.chip), ())
        if version := next((layer.jax_version for layer in layers if layer.jax_version), None):
            origin = "--jax-version" if chosen.jax_version else "the settings"
            jax = JaxVersion(version, origin, is_chosen=True)
        else:
            jax = self._jax_versions.of(self.root_of(folder), folder)
        return FileSettings(Target(backend, chips, jax.version), selection, jax)

    def exclusions_in(self, folder: str) -> list[Patterns]:
        settings = self.settings_in(folder)
        exclude = settings.exclude if self.choices.exclude is None else self._exclude
        every = (exclude, settings.extend_exclude, self._extend_exclude)
        return [patterns for patterns in every if patterns and patterns.lines]

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        """Whether `path`, or a folder between it and the top of its project, is excluded."""
        folder = os.path.dirname(path)
        below = relative_to(path, self.root) or relative_to(path, self.root_of(folder)) or ""
        return not EXCLUDED_FOLDERS.isdisjoint(below.split("/")) or any(
            patterns.covers(path, is_folder) for patterns in self.exclusions_in(folder)
        )

    def skips_named(self, path: str, is_folder: bool = False) -> bool:
        """Whether a path is left out although the user named it."""
        return self.forces_exclusion(os.path.dirname(path)) and self.excludes(path, is_folder)

    def forces_exclusion(self, folder: str) -> bool:
        chosen = self.choices.force_exclude
        return self.settings_in(folder).force_exclude if chosen is None else chosen

    def respects_gitignore(self, folder: str) -> bool:
        chosen = self.choices.respect_gitignore
        return self.settings_in(folder).respect_gitignore if chosen is None else chosen
