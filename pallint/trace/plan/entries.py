"""Entries: the calls that the user asks to have traced, as text or in a comment."""

import ast
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.findings import Place
from pallint.trace.files import File, Function
from pallint.trace.options import WrittenEntry
from pallint.worker.entry_syntax import evaluator, parse, parse_equals, split_clauses

_ENTRY = re.compile(
    r"\s*(?P<module>[^()]+?)\s*:\s*(?P<function>[\w.]+)\s*(?P<arguments>\(.*)?", re.S
)
_COMMENT = re.compile(r"\s*#\s*pallint:\s*(?P<verb>trace|equals)\b(?P<text>.*)")
_EXAMPLE = "pkg.module:function(f32[256,128], causal=True)"
_EQUALS = "reference, atol=1e-3"
_SWEEP = "pkg.module:function(f32[n,128]) for n in range(8, 4097, 8)"


class UserModule(NamedTuple):
    name: str
    filename: str | None  # None: an installed module
    import_root: str


class Entry(NamedTuple):
    module: UserModule
    call: str
    place: Place | None = None  # of its comment
    problem: str | None = None  # why the comment cannot be used
    prefix: str = ""  # what stands before the colon in `--entry`
    equals: str | None = None  # its reference, and the terms after that

    @property
    def function(self) -> str:
        return self.call.partition("(")[0]

    @property
    def is_sweep(self) -> bool:
        return bool(split_clauses(self.call)[1])


def module_at(filename: str, root: str) -> UserModule:
    """How a file is imported: from above its outermost package."""
    folder, name = os.path.split(os.path.splitext(filename)[0])
    parts = [] if name == "__init__" else [name]
    top = _outermost_imported(filename, root)
    while _is_package(folder, root) or (top and Path(folder).is_relative_to(top)):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return UserModule(".".join(parts) or name, filename, folder)


def _outermost_imported(filename: str, root: str) -> Path | None:
    """The outermost folder around a file that its imports treat as a package."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(Path(filename).read_bytes())))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    sources = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    depth = max((node.level for node in sources), default=0)
    named = [f"{n.module}.{each.name}" for n in sources if not n.level for each in n.names]
    named += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    outermost = None
    for level, folder in enumerate(Path(filename).parents, 1):
        if not folder.name.isidentifier():
            break
        inside = (name.split(".")[1] for name in named if name.startswith(f"{folder.name}."))
        is_named = any((folder / n).is_dir() or (folder / f"{n}.py").is_file() for n in inside)
        if level <= depth or (is_named and Path(root) in folder.parents):
            outermost = folder
    return outermost


def _is_package(folder: str, root: str) -> bool:
    """Returns whether it is one. Inside a package of the project it needs no `__init__.py`."""
    parent, name = os.path.split(folder)
    if not name.isidentifier():
        return False
    if os.path.isfile(os.path.join(folder, "__init__.py")):
        return True
    return parent.startswith(os.path.join(root, "")) and _is_package(parent, root)


def parse_entry(written: WrittenEntry, root: str) -> Entry:
    text, equals = (written, None) if isinstance(written, str) else written
    if (match := _ENTRY.fullmatch(text)) is None:
        raise PallintError(f"{text!r} is not an entry; write it like '{_EXAMPLE}'")
    call = match["function"] + (match["arguments"] or "()").strip()
    if problem := _problem_with(call) or _problem_with_reference(equals):
        raise PallintError(f"the entry {text!r} {problem}")
    module = _find_module(match["module"], text, root)
    return Entry(module, call, prefix=match["module"], equals=equals)


def _problem_with_reference(equals: str | None) -> str | None:
    try:
        if equals is not None:
            evaluator(parse_equals(equals))
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", error)
        return f"has a reference that is not valid ({reason}); write it like `{_EQUALS}`"
    return None


def _problem_with(call: str) -> str | None:
    kind, example = ("sweep", _SWEEP) if split_clauses(call)[1] else ("call", _EXAMPLE)
    try:
        evaluator(tree := parse(call))
    except (SyntaxError, ValueError) as error:
        return f"is not a valid {kind} ({getattr(error, 'msg', error)}); write it like {example}"
    if isinstance(tree, ast.GeneratorExp):
        return _problem_with_sweep(tree)
    return None if isinstance(tree, ast.Call) else f"is not a call; write it like {example}"


def _problem_with_sweep(sweep: ast.GeneratorExp) -> str | None:
    if not isinstance(sweep.elt, ast.Call):
        return f"is not a call with clauses; write it like {_SWEEP}"
    targets = [node for clause in sweep.generators for node in ast.walk(clause.target)]
    if any(isinstance(node, ast.Attribute | ast.Subscript) for node in targets):
        return "has a `for` clause that assigns to something other than names"
    names = [node.id for node in targets if isinstance(node, ast.Name) and node.id != "_"]
    twice = next((name for name in names if names.count(name) > 1), None)
    return twice and f"has two clauses for `{twice}`"


def _find_module(name: str, entry: str, root: str) -> UserModule:
    folders = (os.getcwd(), root, os.path.join(root, "src"))
    if name.endswith(".py"):
        paths = (os.path.abspath(os.path.join(folder, name)) for folder in folders)
        if (path := next(filter(os.path.isfile, paths), None)) is None:
            raise PallintError(f"the entry {entry!r} names a file that does not exist: {name}")
        return module_at(path, root)
    if not all(part.isidentifier() for part in name.split(".")):
        raise PallintError(f"the entry {entry!r} does not start with a module or a .py file")
    for folder in folders:
        stem = os.path.join(folder, *name.split("."))
        for path in (f"{stem}.py", os.path.join(stem, "__init__.py")):
            if os.path.isfile(path):
                return UserModule(name, path, folder)
    return UserModule(name, None, root)


def commented_entries(file: File, module: UserModule) -> Iterator[Entry]:
    """Each `# pallint: trace ARGUMENTS` above a top-level function, or among its decorators.

    An `equals` is for the entries between it and the one before. The last is for all the rest.
    """
    for function, group in itertools.groupby(_comments(file), lambda each: each[0]):
        comments = [each[1:] for each in group]
        references = [(place, text) for verb, place, text in comments if verb == "equals"]
        entries = [(place, text) for verb, place, text in comments if verb == "trace"]
        if function is None:
            for _, place, _ in comments:
                yield Entry(module, "", place, "must stand above a top-level function")
            continue
        unused = dict(references)
        for place, text in entries:
            arguments, clauses = split_clauses(text)
            call = f"{function}({arguments}) {clauses}".rstrip()
            later = [each for each in references if each[0].span > place.span]
            at, equals = next(iter(later or references[-1:]), (place, None))
            unused.pop(at, None)
            if problem := _problem_with_reference(equals):
                yield Entry(module, "", at, problem)
            prefix = os.path.relpath(place.filename)
            yield Entry(
                module, call, place, _problem_with(call), prefix, None if problem else equals
            )
        for place in unused:
            yield Entry(module, "", place, "needs a `# pallint: trace` of its own above it")


def _comments(file: File) -> Iterator[tuple[str | None, str, Place, str]]:
    """The function below each, if there is one, and its verb, place and text."""
    if "pallint" not in file.source.text:
        return
    strings = (node for node in file.parents if isinstance(node, ast.Constant | ast.JoinedStr))
    quoted = {row for node in strings for row in range(node.lineno + 1, (node.end_lineno or 0) + 1)}
    for row in range(1, len(file.source.line_starts) + 1):
        if row not in quoted and (match := _COMMENT.fullmatch(file.source.line(row))):
            below = next((node for node in file.tree.body if (node.end_lineno or 0) > row), None)
            name = below.name if isinstance(below, Function) and below.lineno >= row else None
            text = match["text"].partition(" #")[0].strip()
            yield name, match["verb"], file.line_place(row), text
