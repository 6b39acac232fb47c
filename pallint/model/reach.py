"""Which definitions of a module are worth evaluating, judged by their text alone."""

import re
from collections.abc import Iterable, Set

import libcst as cst

from pallint.catalog.pallas import KERNELS, MODULES, PIPELINES, kernel_operations
from pallint.names.canonical import is_pallas
from pallint.source.syntax import Chunk, SyntaxTree
from pallint.source.walk import walk


def _last_words(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)


_LAUNCHERS = _last_words((*KERNELS, *PIPELINES)) - {"kernel"}
_KERNEL_LAUNCH = re.compile(r"\.\s*kernel\b")  # a bare `kernel` is mostly the author's own
_NAMED_KERNEL = re.compile(r"def \w*kernel")
_MODULE_WORDS = _last_words(module.path for module in MODULES.values()) | {*MODULES, "plt"}
_RENAMED = re.compile(
    r"\b(\w++)[ \t]++as[ \t]++(\w++)|^[ \t]*+(\w++)[ \t]*+=[ \t]*+([\w.(]++)", re.M
)
_IMPORTED = re.compile(
    r"from[ \t]++[\w.]*?pallas[\w.]*+[ \t]++import[ \t]*+(\([^)]*+|(?:\\\n|.)*+)"
)
_WORD = re.compile(r"\w+")


def names_launcher(chunk: Chunk) -> bool:
    words = chunk.code_words
    if "kernel" in words and _KERNEL_LAUNCH.search(chunk.code):
        return True
    return not _LAUNCHERS.isdisjoint(words)


class Relevance:
    """Those that lead to a launch, that may be kernels, or that make one of the rules' `calls`."""

    def __init__(self, tree: SyntaxTree, calls: Set[str]) -> None:
        top_level = "".join(chunk.code for chunk in tree.chunks if not chunk.name)
        imports = " ".join(_IMPORTED.findall("".join(chunk.code for chunk in tree.chunks)))
        imported = {*_WORD.findall(imports), *(kernel_operations() if "*" in imports else ())}
        renamed = [(_WORD.findall(a or d), b or c) for a, b, c, d in _RENAMED.findall(top_level)]

        def with_aliases(words: Set[str]) -> set[str]:
            found = set(words)
            for old, alias in renamed:
                found.update(() if found.isdisjoint(old) else [alias])
            return found

        self._calls = _last_words(calls) | _LAUNCHERS
        self._pallas_calls = _last_words(filter(is_pallas, calls)) | _LAUNCHERS
        self._modules = with_aliases(_MODULE_WORDS)
        # `load` or `max` tells nothing, unless it is imported or has its module before it.
        unqualified = with_aliases(self._pallas_calls) - kernel_operations()
        self._operations = with_aliases(kernel_operations() & imported)
        takes_kernel = "kernel" in imported or "*" in imports
        launchers = with_aliases(_LAUNCHERS | {"kernel"}) - (set() if takes_kernel else {"kernel"})
        # A definition under `if` or `try` lies in a chunk without a name.
        named = [chunk for chunk in tree.chunks if chunk.name or "def" in chunk.code_words]
        launching = [one for one in named if names_launcher(one) or launchers & one.code_words]
        self.launching = _with_callers(launching, named)
        users = [one for one in named if unqualified & one.code_words or self.may_hold_kernel(one)]
        self.chunks = dict.fromkeys(_callers_first([*{**self.launching, **dict.fromkeys(users)}]))

    def may_hold_kernel(self, chunk: Chunk) -> bool:
        words = chunk.code_words
        if "_ref[" in chunk.code and _NAMED_KERNEL.search(chunk.code):
            return True
        return not words.isdisjoint(self._operations) or any(
            f"{module}.{operation}" in chunk.code
            for module in words & self._modules
            for operation in words & kernel_operations()
        )

    def holds_checked_call(self, code: cst.CSTNode) -> bool:
        return any(
            node.attr.value in self._calls
            if type(node) is cst.Attribute
            else type(node) is cst.Name and node.value in self._pallas_calls
            for node in walk(code)
        )


def _with_callers(chunks: list[Chunk], among: list[Chunk]) -> dict[Chunk, None]:
    callers: dict[Chunk, list[Chunk]] = {chunk: [] for chunk in among}
    for chunk, callees in _callees(among).items():
        for callee in callees:
            callers[callee].append(chunk)
    found = dict.fromkeys(chunks)
    for callee in chunks:  # grows as callers are found
        chunks += [caller for caller in callers[callee] if caller not in found]
        found |= dict.fromkeys(callers[callee])
    return found


def _callees(chunks: list[Chunk]) -> dict[Chunk, list[Chunk]]:
    """The others that each chunk names."""
    by_name: dict[str, list[Chunk]] = {}
    for chunk in chunks:
        by_name.setdefault(chunk.name or "", []).append(chunk)
    return {
        chunk: [
            callee
            for name in sorted(filter(by_name.__contains__, chunk.code_words - {chunk.name}))
            for callee in by_name[name]
        ]
        for chunk in chunks
    }


def _callers_first(chunks: list[Chunk]) -> list[Chunk]:
    callees = _callees(chunks)
    callers = dict.fromkeys(chunks, 0)
    for called in callees.values():
        for callee in called:
            callers[callee] += 1
    ordered = [chunk for chunk in chunks if not callers[chunk]]
    for chunk in ordered:  # grows as the last caller of each is placed
        for callee in callees[chunk]:
            callers[callee] -= 1
            if not callers[callee]:
                ordered.append(callee)
    return list(dict.fromkeys(ordered + chunks))
