"""Imports, module bodies, and looking names up."""

import builtins
from collections.abc import Iterable
from functools import partial

import libcst as cst

from pallint.model.evaluate.machine import STATEMENTS, Flow, Machine
from pallint.model.events import Context
from pallint.model.frames import Frame, Lazy, Module, forced
from pallint.model.names import BACKEND_MODULES, LIBRARIES, canonical, is_pallas, member
from pallint.model.values import Const, Dict, Seq, Symbol, Unknown, Value, same
from pallint.source.syntax import Chunk
from pallint.source.text import SourceError
from pallint.source.walk import dotted_name

_BUILTINS = frozenset(dir(builtins))


def lookup(machine: Machine, name: str) -> Value:
    """The value of a name, which may still be Lazy."""
    frame = machine.frame
    while name not in frame.variables:
        if frame.parent is None:
            return _star_or_builtin(machine, frame.module, name)
        frame = frame.parent
    value = frame.variables[name]
    if frame.parent is None and frame is not machine.frame:
        # Called at an unknown time, a function may see either binding, as in a notebook.
        if frame.module.redefined.get(name, 0) > machine.chunk.first_row:
            return Unknown()
        return _global(frame.module, name, value)
    return value


def _global(module: Module, name: str, value: Value) -> Value:
    """A module's variable as a function sees it, after whatever other functions did to it."""
    is_registry = (type(value) is Dict and not value.entries) or (
        type(value) is Seq and value.is_list and not value.items
    )
    return Unknown() if name in module.rebound or is_registry else value


def _star_or_builtin(machine: Machine, module: Module, name: str) -> Value:
    if name in _BUILTINS and name != "__name__":
        return Const(...) if name == "Ellipsis" else Symbol(f"builtins.{name}")
    if name == "__name__":
        return Const("__main__" if module.is_main else "imported")
    sources = list(map(forced, module.star_imports))
    for source in reversed(sources):
        if type(source) is Module and name in load_module(machine, source).variables:
            return module_attribute(machine, source, name)
    libraries = [source for source in sources if type(source) is Symbol]
    return Symbol(member(libraries[0].name, name)) if len(libraries) == 1 else Unknown()


def load_module(machine: Machine, module: Module) -> Frame:
    """Run a module's statements once. Its definitions wait until they are needed."""
    if module.frame is None:
        module.frame = frame = Frame(module)
        context = Context(muted=not module.is_main)
        redefined: dict[str, int] = {}
        for chunk in module.tree.chunks if module.tree else ():
            variables = frame.variables
            before = {name: variables[name] for name in _names_bound(chunk) if name in variables}
            if chunk.name:
                definition = partial(_define, machine, frame, chunk, context)
                variables[chunk.name] = Lazy(definition, chunk)
            else:
                _run_chunk(machine, frame, chunk, context)
            changed = [name for name, old in before.items() if not same(old, frame.variables[name])]
            redefined |= dict.fromkeys(changed, chunk.first_row)
        module.redefined = redefined
    return module.frame


def _names_bound(chunk: Chunk) -> Iterable[str]:
    """At least those that the chunk binds at the top level."""
    return [chunk.name] if chunk.name else chunk.code_words


def _run_chunk(machine: Machine, frame: Frame, chunk: Chunk, context: Context) -> None:
    try:
        statements = chunk.module.body
    except SourceError:
        if frame.module.is_main:
            raise
        return
    with machine.inside(frame, chunk, context):
        for statement in statements:
            machine.execute(statement)


def _define(machine: Machine, frame: Frame, chunk: Chunk, context: Context) -> Value:
    assert chunk.name is not None
    latest = frame.variables.get(chunk.name)
    _run_chunk(machine, frame, chunk, context)
    value = frame.variables.get(chunk.name)
    if latest is not None:
        frame.variables[chunk.name] = latest
    return Unknown() if value is None or type(value) is Lazy else value


def module_attribute(machine: Machine, module: Module, name: str) -> Value:
    """A module's name, which may still be Lazy. A submodule spares reading the package."""
    submodule = machine.project.submodule(module, name)
    if submodule and not (module.tree and f"{name} import" in module.tree.source.text):
        return submodule
    if module.tree is None or name not in module.tree.source.text:
        return Unknown()
    value = load_module(machine, module).variables.get(name)
    return submodule or Unknown() if value is None else _global(module, name, value)


def _attribute(machine: Machine, owner: Value, name: str) -> Value:
    if type(owner) is Module:
        return module_attribute(machine, owner, name)
    return Symbol(member(owner.name, name)) if type(owner) is Symbol else Unknown()


def _resolve(machine: Machine, importer: Module, level: int, path: list[str], name: str) -> Value:
    """The module at `path`, `level` packages up, or its attribute `name`."""
    project = machine.project
    module = project.package_of(importer, level) if level else project.top_level(path[0])
    for part in path[not level :]:
        module = project.submodule(module, part) if module else None
    if module is None:
        return Unknown() if level else Symbol(canonical(".".join(filter(None, [*path, name]))))
    return _attribute(machine, module, name) if name else module


def _imported(machine: Machine, level: int, path: list[str], name: str = "") -> Value:
    module = machine.frame.module
    if level or path[0] not in LIBRARIES:
        return Lazy(partial(_resolve, machine, module, level, path, name))
    symbol = Symbol(canonical(".".join(filter(None, [*path, name]))))
    if module.is_main and is_pallas(symbol.name):
        backend = BACKEND_MODULES.get(symbol.name.partition(".")[0])
        machine.model.imported_backends.update([backend] if backend else [])
    return symbol


def _bound_name(alias: cst.ImportAlias, default: str) -> str:
    return (alias.asname and dotted_name(alias.asname.name)) or default


@STATEMENTS.on(cst.Import)
def _import(machine: Machine, node: cst.Import) -> Flow:
    for alias in node.names:
        path = (dotted_name(alias.name) or "").split(".")
        whole = _imported(machine, 0, path)
        value = whole if alias.asname else _imported(machine, 0, path[:1])
        machine.frame.variables[_bound_name(alias, path[0])] = value
    return Flow.NEXT


@STATEMENTS.on(cst.ImportFrom)
def _import_from(machine: Machine, node: cst.ImportFrom) -> Flow:
    path = (dotted_name(node.module) or "").split(".") if node.module else []
    level = len(node.relative)
    if isinstance(node.names, cst.ImportStar):
        machine.frame.module.star_imports.append(_imported(machine, level, path))
        return Flow.NEXT
    for alias in node.names:
        name = dotted_name(alias.name) or ""
        machine.frame.variables[_bound_name(alias, name)] = _imported(machine, level, path, name)
    return Flow.NEXT
