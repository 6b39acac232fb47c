"""Counts the launches in the files that a run has left untouched.

Their names alone show them. Evaluating each file would add seconds to the run of one script.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator

from pallint.catalog.pallas import KERNELS
from pallint.catalog.rules import rule
from pallint.findings import Finding
from pallint.lint.cache import Cache
from pallint.names.canonical import canonical
from pallint.phrases import counted
from pallint.project.discovery import Input, files_around
from pallint.project.project import Project
from pallint.source.loading import load_document, read_bytes
from pallint.source.relevance import mentions_pallas
from pallint.source.text import SourceError
from pallint.trace.files import File, callee
from pallint.trace.options import TraceResult

_NAME = "launch-not-reached"
_LAUNCHERS = {name.partition(".")[2] for name in KERNELS}
_MAY_LAUNCH = re.compile(rb"pallas_call|core_map|\bkernel\s*[(,)]")
_GIVE_IT_A_TEST = (
    "Give it a test. If its test skips, choose the chip that it asks for, "
    "or a CPU with `--show-cpu` (`--pallint-show-cpu` in pytest)."
)


def with_the_project(
    project: Project, result: TraceResult, script: str | None, is_gated: bool
) -> TraceResult:
    """The result of a program or a test suite, with each other launch of its project as unreached.

    Without a gate, a program gets notes only on the files that it imports.
    """
    if result.is_only_read:
        return result
    start = script or os.path.join(project.folder, "__main__.py")
    seen = set(map(os.path.realpath, [*result.files, script or ""]))
    around = (each.filename for each in files_around(project, [start, *result.test_files]))
    others = sorted(name for name in around if os.path.realpath(name) not in seen)
    far: list[str] = []
    if not (is_gated or result.test_files or project.asks_for(_NAME)):
        imported = set(map(os.path.realpath, result.imported))
        is_in_a_project = project.folders.project_top(os.path.dirname(start))
        far = [
            name for name in others if is_in_a_project and os.path.realpath(name) not in imported
        ]
        others = [name for name in others if os.path.realpath(name) in imported]
    result = with_unreached(result, others)
    if result.test_files:
        findings = [
            f._replace(help=_GIVE_IT_A_TEST) if f.name == _NAME else f for f in result.findings
        ]
        return result._replace(findings=findings)
    cache = Cache(project)
    counts = [count for name in far if (count := cache.scan(_launch_count, Input(name)))]
    cache.save()
    if not counts:
        return result
    files, launches = counted(len(counts), "file"), counted(sum(counts), "launch", "launches")
    line = f"The program does not import {files} with {launches}; "
    line += f"{project.option_that_asks_for(_NAME)} lists them."
    return _counting(result, sum(counts))._replace(remarks=(*result.remarks, line))


def with_unreached(result: TraceResult, filenames: Iterable[str]) -> TraceResult:
    """The result with a note on each launch in these files."""
    notes = [note for name in filenames for note in _notes_on(name)]
    return _counting(result, len(notes))._replace(findings=[*result.findings, *notes])


def _counting(result: TraceResult, more: int) -> TraceResult:
    return result._replace(counts=result.counts._replace(unreached=result.counts.unreached + more))


def _launch_count(each: Input) -> int:
    return len(_notes_on(each.filename))


def _notes_on(filename: str) -> list[Finding]:
    try:
        if not _MAY_LAUNCH.search(data := read_bytes(filename)):
            return []
        document = load_document(filename, data)
    except SourceError:
        return []
    if not mentions_pallas(document.source.text.encode(errors="replace")):
        return []
    file = File(filename, document.source)
    places = [file.first_line_of(file.span_of(node)) for node in _launches(file)]
    message = "this launch was not reached"
    if not file.tree.body:
        places, message = [file.line_place(1)], "this file does not parse, so no launch was reached"
    return [document.localize(rule(_NAME).finding(at, message, evidence="traced")) for at in places]


def _launches(file: File) -> Iterator[ast.AST]:
    """Each call of a launcher, and each other use of one, as in a `partial`."""
    nodes = list(ast.walk(file.tree))
    imports = dict(pair for node in nodes for pair in _imports(node))
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    calls |= {
        each: call for call in calls.values() if callee(call) == "partial" for each in call.args[:1]
    }
    for node in nodes:
        match node:
            case ast.Attribute(attr=name, ctx=ast.Load()) if name in _LAUNCHERS:
                root, _, rest = ast.unparse(node).partition(".")
                path = f"{imports.get(root, root)}.{rest}"
            case ast.Name(name, ast.Load()) if name in imports or name in _LAUNCHERS - {"kernel"}:
                path = imports.get(name, f"{imports.get('*', '').removesuffix('.*')}.{name}")
            case _:
                continue
        # A project may hand `pl` on through a module of its own.
        short = canonical(path) if path.startswith("jax.") else ".".join(path.split(".")[-2:])
        call = calls.get(node)
        if short in KERNELS and not (call and _is_over_warps(call, nodes)):
            yield call or node


def _is_over_warps(call: ast.Call, nodes: list[ast.AST]) -> bool:
    """Returns whether it is a `core_map` over warps, which is a part of its kernel."""
    meshes = [*call.args[:2], *(each.value for each in call.keywords if each.arg == "mesh")]
    names = {mesh.id for mesh in meshes if isinstance(mesh, ast.Name)}
    assignments = (node for node in nodes if names and isinstance(node, ast.Assign))
    meshes += [each.value for each in assignments if getattr(each.targets[0], "id", "") in names]
    return any(callee(mesh) == "WarpMesh" for mesh in meshes)


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        yield from ((each.asname, each.name) for each in node.names if each.asname)
    elif isinstance(node, ast.ImportFrom):
        yield from ((each.asname or each.name, f"{node.module}.{each.name}") for each in node.names)
