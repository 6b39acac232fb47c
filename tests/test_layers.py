"""Imports go one way, and only the worker imports jax."""

import ast
import functools
import graphlib
import importlib.util
import re
import sys
from collections import Counter

import pytest

from pallint.catalog.rules import all_rules
from pallint.checks.runner import static_checks
from tests.fixture_files import ROOT

# A module may import from its own layer and from those before it.
LAYERS = [
    *("errors", "cores", "phrases", "target", "findings", "public", "worker"),
    *("catalog", "source", "names", "model", "checks", "project", "trace"),
    *("lint", "fix", "report", "inspect", "api", "pytest_plugin", "server", "cli", "__main__"),
]
# The modules of the worker that pallint imports too. Each of its parts may use them.
SHARED = {"protocol", "entry_syntax", "conventions", "sizes", "vmem"}
PACKAGE = ROOT / "pallint"
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]
WORKER = PACKAGE / "worker"
IN_WORKER = [p for p in MODULES if WORKER in p.parents and p != WORKER / "__init__.py"]
PARTS = sorted(path.parent.name for path in WORKER.glob("*/__init__.py"))
JAX_AND_ITS_DEPENDENCIES = {"jax", "jaxlib", "numpy", "ml_dtypes"}


@functools.cache
def nodes(path):
    """Returns its imports and its classes."""
    every = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    return [node for node in every if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef)]


def imported(path):
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = dotted(path.parent)
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_no_module_imports_from_a_later_layer():
    wrong = []
    for path in MODULES:
        own = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        used = [name.split(".")[1] for name in imported(path) if name.startswith("pallint.")]
        wrong += [(path, name) for name in used if name in LAYERS[own + 1 :]]
    assert wrong == []


def under(*folders):
    return [path for path in MODULES if path.relative_to(PACKAGE).parts[0] in folders]


def dotted(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def test_pallint_itself_has_no_import_cycle():
    """Imports for type checking and inside functions count too."""
    graph = {
        dotted(path): {part for name in imported(path) for part in (name, name.rpartition(".")[0])}
        for path in MODULES
        if WORKER not in path.parents
    }
    assert graph.keys() <= set(graphlib.TopologicalSorter(graph).static_order())


def test_a_file_in_a_family_is_a_rule_that_nothing_imports():
    files = [path for path in under("checks") if path.parent.parent == PACKAGE / "checks"]
    rules = [path for path in files if path.parent.name != "helpers" and path.stem != "__init__"]
    assert {path.stem.replace("_", "-") for path in rules} == static_checks().keys()
    used = {name.rpartition(".")[0] for path in MODULES for name in imported(path)}
    assert used.isdisjoint(map(dotted, rules))


def test_the_model_and_the_machine_name_no_rule():
    names = re.compile("|".join(f'"{rule.name}"' for rule in all_rules()))
    paths = [*under("names", "model"), *(WORKER / "machine").glob("*.py")]
    assert [path for path in paths if names.search(path.read_text("utf-8"))] == []


def test_one_table_has_the_paths_of_pallas():
    spelt = re.compile(r'"jax\.(?:experimental\.)?pallas[\w.]*"')
    paths = [path for path in MODULES if WORKER not in path.parents]
    found = [path for path in paths if spelt.search(path.read_text("utf-8"))]
    assert found == [PACKAGE / "catalog" / "pallas.py"]


@pytest.mark.parametrize("is_worker", [False, True])
def test_one_class_name_means_one_thing_in_a_process(is_worker):
    """The public `Finding` is the one exception: it keeps a promise that the inner one need not."""
    own = [p for p in MODULES if (WORKER in p.parents) == is_worker and p.stem != "public"]
    paths = {*own, *(WORKER / f"{name}.py" for name in SHARED)}
    classes = (node for path in paths for node in nodes(path) if isinstance(node, ast.ClassDef))
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_the_worker_imports_jax():
    users = [path for path in MODULES if any(n.split(".")[0] == "jax" for n in imported(path))]
    assert users
    assert [path for path in users if path not in IN_WORKER] == []


@pytest.mark.parametrize("path", IN_WORKER, ids=lambda p: p.name)
def test_the_worker_needs_nothing_but_jax(path):
    allowed = sys.stdlib_module_names | JAX_AND_ITS_DEPENDENCIES
    if "pytest" in path.name:  # loaded by pytest itself
        allowed |= {"pytest"}
    foreign = (name for name in imported(path) if not name.startswith("pallint.worker."))
    assert {name.split(".")[0] for name in foreign} <= allowed
    absolute = (n for n in nodes(path) if isinstance(n, ast.ImportFrom) and not n.level)
    assert [node for node in absolute if node.module.startswith("pallint")] == []


def may_import(part):
    """Returns the parts that the last paragraph of its docstring names."""
    docstring = ast.get_docstring(ast.parse((WORKER / part / "__init__.py").read_text("utf-8")))
    heading, names = docstring.split("\n\n")[-1].rstrip(".").split(": ")
    assert heading == "May import"
    return set() if names == "no other part" else {name.strip() for name in names.split(",")}


@pytest.mark.parametrize("part", PARTS)
def test_a_part_of_the_worker_imports_only_what_its_docstring_allows(part):
    names = (name for path in (WORKER / part).rglob("*.py") for name in imported(path))
    used = {name.split(".")[2] for name in names if name.startswith("pallint.worker.")}
    assert used - SHARED - {part} <= may_import(part)


def test_the_parts_of_the_worker_do_not_import_one_another_in_a_circle():
    graph = {part: may_import(part) for part in PARTS}
    assert graph.keys() <= set(graphlib.TopologicalSorter(graph).static_order())


def test_what_is_private_in_jax_is_known_in_compat_and_the_patches_only():
    """Its modules, in an import or a string, and the names of its classes, functions and locals."""
    telling = re.compile(r"\b_src\b|f_locals\.get\(\"|(?:co_name|\)\.__name__) (?:==|in)")
    users = {path for path in IN_WORKER if telling.search(path.read_text(encoding="utf-8"))}
    assert {path.relative_to(WORKER).parts[0] for path in users} == {"compat", "patches.py"}


def test_the_analyses_hold_no_global_state():
    filled_later = re.compile(r"^\w+(?::.*)? = (?:\{\}|\[\]|set\(\))|^ +global \w", re.MULTILINE)
    holders = {p.parent for p in IN_WORKER if filled_later.search(p.read_text(encoding="utf-8"))}
    analyses = {"compat", "machine", "proofs", "data", "references", "sweep", "description"}
    assert {path.relative_to(WORKER).parts[0] for path in holders} & analyses == set()
