"""Imports go one way, and only the worker imports jax."""

import ast
import sys

import pytest

from tests.fixture_files import ROOT

# A module may import from its own layer and from those before it.
LAYERS = [
    *("errors", "cores", "phrases", "target", "findings", "worker"),
    *("catalog", "source", "model", "checks", "project", "trace"),
    *("lint", "fix", "report", "inspect", "api", "pytest_plugin", "server", "cli", "__main__"),
]
PACKAGE = ROOT / "pallint"
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]
JAX_AND_ITS_DEPENDENCIES = {"jax", "jaxlib", "numpy", "ml_dtypes"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def in_worker(path):
    return PACKAGE / "worker" in path.parents


def test_no_module_imports_from_a_later_layer():
    wrong = []
    for path in MODULES:
        own = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        used = [name.split(".")[1] for name in imported(path) if name.startswith("pallint.")]
        wrong += [(path, name) for name in used if name in LAYERS[own + 1 :]]
    assert wrong == []


def test_only_the_worker_imports_jax():
    users = [path for path in MODULES if any(n.split(".")[0] == "jax" for n in imported(path))]
    assert users
    assert [path for path in users if not in_worker(path)] == []


@pytest.mark.parametrize(
    "path", [path for path in MODULES if in_worker(path)], ids=lambda p: p.name
)
def test_the_worker_needs_nothing_but_jax(path):
    allowed = sys.stdlib_module_names | JAX_AND_ITS_DEPENDENCIES
    if "pytest" in path.name:  # loaded by pytest itself
        allowed |= {"pytest"}
    assert {name.split(".")[0] for name in imported(path)} <= allowed


def test_private_jax_api_is_used_in_compat_only():
    users = {path for path in MODULES if any("._src" in name for name in imported(path))}
    assert {path.parent for path in users} == {PACKAGE / "worker" / "compat"}
