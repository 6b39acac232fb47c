"""Imports, module bodies, and looking names up."""

import builtins
from functools import partial

import libcst as cst

from pallint.catalog.pallas import backend_of
from pallint.model.definitions import Class, Instance, Lazy, forced
from pallint.model.dtypes import named_dtype
from pallint.model.escape import contents, escape, is_mutable
from pallint.model.evaluate.machine import STATEMENTS, Flow, Machine
from pallint.model.graph import Array, Frame, Module, Record, Surroundings
from pallint.model.values import Choice, Const, Dict, Number, Seq, Symbol, Unknown, Value
from pallint.names.canonical import LIBRARIES, canonical, is_pallas, member
from pallint.source.syntax import Chunk
from pallint.source.text import SourceError
from pallint.source.walk import dotted_name

_BUILTINS = frozenset(dir(builtins))
_ALSO_IN_NUMPY = frozenset({"abs", "all", "any", "bool", "max", "min", "round", "slice", "sum"})
_DATA = frozenset({Array, Choice, Const, Dict, Instance, Number, Record, Seq})


def lookup(machine: Machine, name: str) -> Value:
    """The value of a name, which may still be Lazy."""
    frame = machine.frame
    while name not in frame.variables:
        if frame.parent is None:
            return _star_or_builtin(machine, frame.module, name)
        frame = frame.parent
    value, module = frame.variables[name], frame.module
    if frame.parent is not None:
        return value
    in_function = frame is not machine.frame and not machine.frame.is_class_body
    # A definition is read late, and a function with no caller may see either binding.
    is_late = module.is_loaded or not in_function
    if is_late and module.redefined.get(name, 0) > machine.chunk.first_row:
        return Unknown()
    return (_global if in_function else trusted)(machine, module, name, value)


def _global(machine: Machine, module: Module, name: str, value: Value) -> Value:
    """A module's variable as seen from elsewhere. An empty container is there to be filled."""
    is_registry = type(value) is not Instance and is_mutable(value) and not contents(value)
    return Unknown() if is_registry else trusted(machine, module, name, value)


def trusted(machine: Machine, owner: Module | Class, name: str, value: Value) -> Value:
    """A variable of a module or a class, after whatever other code may have done to it."""
    own = (owner.module if isinstance(owner, Class) else owner).changes
    main = machine.project.main.changes
    if name in own.rebound or name in main.rebound:
        return Unknown()
    if name in own.opened:
        escape(forced(value))
    if not is_setting(value):
        return value
    if owner.is_exposed or name in own.attributes or name in main.attributes:
        return Unknown()
    if own.reaches_namespace and type(owner) is Module:
        return Unknown()
    parts = value.values if type(value) is Seq else ()
    if any(map(is_mutable, (value, *parts))) and (own.shares(name) or main.shares(name)):
        escape(value)
    return value


def is_setting(value: Value) -> bool:
    """Whether a variable holds data, which people override, and not a definition or an import."""
    if type(value) is Symbol:
        return value.origin is not None and named_dtype(value) is not None
    return type(value) in _DATA


def _star_or_builtin(machine: Machine, module: Module, name: str) -> Value:
    if name == "__name__":
        return Const("__main__" if module.is_main else "imported")
    sources = list(map(forced, module.star_imports))
    for source in reversed(sources):
        if type(source) is Module and name in load_module(machine, source).variables:
            return module_attribute(machine, source, name)
    libraries = [source.name for source in sources if type(source) is Symbol]
    if name in _BUILTINS:
        if name in _ALSO_IN_NUMPY and not all(map(is_pallas, libraries)):
            return Unknown()
        return Const(...) if name == "Ellipsis" else Symbol(f"builtins.{name}")
    return Symbol(member(libraries[0], name)) if len(libraries) == 1 else Unknown()


def load_module(machine: Machine, module: Module) -> Frame:
    """Run a module's statements once. Its definitions wait until they are needed."""
    if module.frame is None:
        module.frame = frame = Frame(module)
        context = Surroundings(muted=not module.is_main)
        for chunk in module.tree.chunks if module.tree else ():
            if chunk.name:
                definition = partial(_define, machine, frame, chunk, context)
                frame.bind(chunk.name, Lazy(definition, chunk), chunk)
            else:
                _run_chunk(machine, frame, chunk, context)
        module.is_loaded = True
    return module.frame


def _run_chunk(machine: Machine, frame: Frame, chunk: Chunk, context: Surroundings) -> None:
    try:
        statements = chunk.module.body
    except SourceError:
        if frame.module.is_main:
            raise
        return
    with machine.inside(frame, chunk, context):
        for statement in statements:
            machine.execute(statement)


def _define(machine: Machine, frame: Frame, chunk: Chunk, context: Surroundings) -> Value:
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
    return submodule or Unknown() if value is None else _global(machine, module, name, value)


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
    if module.is_main and (backend := backend_of(symbol.name)):
        machine.model.imported_backends.add(backend)
    return symbol


def _bound_name(alias: cst.ImportAlias, default: str) -> str:
    return (alias.asname and dotted_name(alias.asname.name)) or default


@STATEMENTS.on(cst.Import)
def _import(machine: Machine, node: cst.Import) -> Flow:
    for alias in node.names:
        path = (dotted_name(alias.name) or "").split(".")
        whole = _imported(machine, 0, path)
        value = whole if alias.asname else _imported(machine, 0, path[:1])
        machine.bind(_bound_name(alias, path[0]), value)
    return Flow.NEXT


@STATEMENTS.on(cst.ImportFrom)
def _import_from(machine: Machine, node: cst.ImportFrom) -> Flow:
    path = (dotted_name(node.module) or "").split(".") if node.module else []
    level = len(node.relative)
    if isinstance(node.names, cst.ImportStar):
        source, variables = _imported(machine, level, path), machine.frame.variables
        machine.frame.module.star_imports.append(source)
        if type(source) is Lazy:  # as in `from local_settings import *`
            variables |= {name: Unknown() for name, old in variables.items() if is_setting(old)}
        return Flow.NEXT
    for alias in node.names:
        name = dotted_name(alias.name) or ""
        machine.bind(_bound_name(alias, name), _imported(machine, level, path, name))
    return Flow.NEXT
