"""Whether code runs only on the JAX releases that suit it."""

import re
from collections.abc import Iterator, Sequence

import libcst as cst

from pallint.names.api_uses import resolve
from pallint.names.bindings import Binding, ancestors, enclosing, scopes_of
from pallint.source.site import Site
from pallint.source.walk import called_word, dotted_name, walk

_VERSION = re.compile(r"__version|jax[._]?ver|jax\w*version|version\w*jax|\bTYPE_CHECKING$", re.I)
_IMPORTED_FLAG = re.compile(
    r"(?:^|\.)_?(?:has|have)_|compat|jax_?(?:\d|[gl][et]_|at_least)"
    r"|(?:new|old|legacy)\w*(?:jax|pallas|api)",
    re.I,
)
_LOOKS_INTO = {"hasattr", "getattr", "dir", "vars", "signature", "getfullargspec", "fields"}
_ASKS_FOR_PACKAGE = {"version", "get_distribution", "find_spec"}
_CAUGHT = {"AttributeError", "ImportError", "ModuleNotFoundError", "TypeError"}
_CAUGHT |= {"Exception", "BaseException"}
_GUARD_WORDS = ("hasattr", "getattr", "__version", "version(", "JAX_", "except", "signature(")
_DEPTH = 4


def is_guarded(site: Site) -> bool:
    """Whether `site` lies behind `hasattr`, `try` or a version test."""
    return _is_behind_guard(site) or _is_in_fallback_function(site)


def is_unevaluated(site: Site) -> bool:
    """Whether `site` is in an annotation that Python does not evaluate."""
    annotation = enclosing(site, cst.Annotation)
    if annotation is None or (owner := annotation.parent) is None:
        return False
    scope = enclosing(owner, cst.FunctionDef, cst.ClassDef)
    if type(owner.node) is cst.AnnAssign and scope and type(scope.node) is cst.FunctionDef:
        return True
    futures = scopes_of(site.chunk.tree).global_bindings("annotations")
    return any(binding.imported == "__future__.annotations" for binding in futures)


def _is_behind_guard(site: Site, depth: int = 0) -> bool:
    for child, parent in ancestors(site):
        if type(parent) is cst.Try and child is not parent.finalbody and _catches(parent):
            return True
        if type(parent) is cst.With and child is parent.body and _expects_failure(parent):
            return True
        if isinstance(parent, cst.IndentedBlock) and any(
            _catches(exit) if type(exit) is cst.Try else _probes(site.at(exit), depth)
            for exit in _exits_before(child, parent.body)
        ):
            return True
        if any(_probes(site.at(test), depth) for test in _conditions(child, parent)):
            return True
    return False


def _conditions(child: cst.CSTNode, parent: cst.CSTNode) -> Sequence[cst.CSTNode]:
    """The expressions by which `parent` decides whether `child` runs."""
    if isinstance(parent, cst.If | cst.IfExp) and child is not parent.test:
        return [parent.test]
    if isinstance(parent, cst.BooleanOperation) and child is parent.right:
        return [parent.left]
    if isinstance(parent, cst.Match) and child is not parent.subject:
        return [parent.subject]
    if isinstance(parent, cst.FunctionDef | cst.ClassDef) and child is parent.body:
        return [mark for mark in parent.decorators if "skip" in called_word(mark.decorator).lower()]
    return []


def _exits_before(statement: cst.CSTNode, block: Sequence[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    """The tests of the earlier `if`s that can leave the block, and the `try`s that return."""
    for earlier in block:
        if earlier is statement:
            return
        if type(earlier) is cst.Try and _leaves(earlier.body):
            yield earlier
        branch: cst.CSTNode | None = earlier
        while type(branch) is cst.If:
            if _leaves(branch.body) or (branch.orelse and _leaves(branch.orelse.body)):
                yield branch.test
            branch = branch.orelse


def _leaves(suite: cst.BaseSuite) -> bool:
    last: cst.CSTNode = suite.body[-1]
    if type(last) is cst.SimpleStatementLine:
        last = last.body[-1]
    if type(last) is cst.Expr:
        return called_word(last.value).startswith(("skip", "exit"))
    return isinstance(last, cst.Return | cst.Raise | cst.Continue | cst.Break)


def _catches(statement: cst.Try) -> bool:
    return any(not handler.type or _names_failure(handler.type) for handler in statement.handlers)


def _expects_failure(statement: cst.With) -> bool:
    """Returns whether it is `suppress(AttributeError)`, `pytest.raises(...)` or the like."""
    return any(_names_failure(item.item) for item in statement.items)


def _names_failure(node: cst.CSTNode) -> bool:
    return any(type(part) is cst.Name and part.value in _CAUGHT for part in walk(node))


def _probes(test: Site, depth: int) -> bool:
    """Whether the value of `test` depends on which JAX is installed."""
    attributes: set[cst.CSTNode] = set()
    for node in walk(test.node):
        if type(node) is cst.Call and node.args and _asks_about_library(test.at(node), node):
            return True
        if node in attributes or not (written := dotted_name(node)):
            continue
        attributes.update(walk(node))
        if _VERSION.search(written):
            return True
        bindings = scopes_of(test.chunk.tree).lookup(test, written.partition(".")[0])
        if depth < _DEPTH and any(_is_flag(binding, written, depth + 1) for binding in bindings):
            return True
    return False


def _asks_about_library(site: Site, call: cst.Call) -> bool:
    subject = call.args[0].value
    if called_word(call) in _ASKS_FOR_PACKAGE:
        return type(subject) is cst.SimpleString and "jax" in subject.value
    if called_word(call) not in _LOOKS_INTO or not (written := dotted_name(subject)):
        return False
    bindings = scopes_of(site.chunk.tree).lookup(site, written.partition(".")[0])
    paths = [resolve(site.at(subject)), *(binding.imported for binding in bindings)]
    return any(path and path.startswith("jax") for path in paths)


def _is_flag(binding: Binding, written: str, depth: int) -> bool:
    """Whether a variable or a function holds the answer of a probe."""
    if binding.imported is not None:
        if binding.imported.partition(".")[0] == "jax":
            return bool(_VERSION.search(binding.imported))
        return bool(_IMPORTED_FLAG.search(written))
    if binding.value is not None:
        is_constant = dotted_name(binding.value) in ("True", "False", "None")
        if is_constant and _is_behind_guard(binding.site, depth):
            return True
        return _probes(binding.site.at(binding.value), depth)
    owner = binding.site.parent
    if owner is None or type(function := owner.node) is not cst.FunctionDef:
        return False
    if not _may_guard(owner.chunk.text):
        return False
    tries = (node for node in walk(function.body) if type(node) is cst.Try)
    return any(map(_catches, tries)) or _probes(owner.at(function.body), _DEPTH - 1)


def _may_guard(text: str) -> bool:
    return any(word in text for word in _GUARD_WORDS)


def _is_in_fallback_function(site: Site) -> bool:
    """Whether `site` is in a function that only guarded code refers to."""
    function = enclosing(site, cst.FunctionDef)
    if function is None or not _may_guard(site.source.text):
        return False
    assert isinstance(function.node, cst.FunctionDef)
    scopes, name = scopes_of(site.chunk.tree), function.node.name
    for binding in scopes.lookup(function, name.value):
        if binding.site.node is name:
            verdicts = map(_is_behind_guard, scopes.references(binding))
            return next(verdicts, False) and all(verdicts)
    return False
