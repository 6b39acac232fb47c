"""Which definitions of a module are worth evaluating, judged by their text alone."""

import re

import libcst as cst

from pallint.source.syntax import Chunk, SyntaxTree
from pallint.source.walk import walk

_LAUNCHERS = frozenset(
    ["pallas_call", "core_map", "emit_pipeline", "emit_pipeline_warp_specialized"]
)
_KERNEL_LAUNCH = re.compile(r"\.\s*kernel\b")  # a bare `kernel` is mostly the author's own
# What a rule can object to without knowing the launch that the code belongs to.
_CHECKED_ANYWHERE = _LAUNCHERS | {
    *("BlockSpec", "GPUBlockSpec", "CompilerParams", "CostEstimate", "Barrier", "Mesh", "SMEM"),
    *("SwizzleTransform", "debug_print", "inline_mgpu", "loop", "make_async_copy", "multiple_of"),
    *("make_async_remote_copy", "program_id", "semaphore_signal", "semaphore_wait", "tile_offset"),
    "when",
}
_CHECKED_API = _CHECKED_ANYWHERE | {"axis_index", "debug", "load"}
_RENAMED = re.compile(
    r"\b(\w++)[ \t]++as[ \t]++(\w++)|^[ \t]*+(\w++)[ \t]*+=[ \t]*+([\w.(]++)", re.M
)
_IMPORTS_KERNEL = re.compile(r"\bimport\b[\w\s,(\\]*?(?:\bkernel\b|\*)")
_WORD = re.compile(r"\w+")


def uses_checked_api(code: cst.CSTNode) -> bool:
    return any(type(node) is cst.Name and node.value in _CHECKED_API for node in walk(code))


def names_launcher(chunk: Chunk) -> bool:
    words = chunk.code_words
    if "kernel" in words and _KERNEL_LAUNCH.search(chunk.code):
        return True
    return not _LAUNCHERS.isdisjoint(words)


def relevant_chunks(tree: SyntaxTree) -> dict[Chunk, bool]:
    """The definitions that use Pallas, and whether each leads to a launch. Callers come first."""
    top_level = "".join(chunk.code for chunk in tree.chunks if not chunk.name)
    checked = _with_aliases(_CHECKED_ANYWHERE, top_level)
    launchers = _with_aliases(_LAUNCHERS | {"kernel"}, top_level)
    if not any(
        _IMPORTS_KERNEL.search(one.code) for one in tree.chunks if "import" in one.code_words
    ):
        launchers.remove("kernel")
    # A definition under `if` or `try` lies in a chunk without a name.
    named = [chunk for chunk in tree.chunks if chunk.name or "def" in chunk.code_words]
    launching = [one for one in named if names_launcher(one) or launchers & one.code_words]
    others = [one for one in named if one not in launching]
    for callee in launching:  # grows as callers are found
        launching += [one for one in others if callee.name in one.code_words]
        others = [one for one in others if callee.name not in one.code_words]
    users = [chunk for chunk in others if not checked.isdisjoint(chunk.code_words)]
    return {chunk: chunk not in users for chunk in _callers_first(launching + users)}


def _with_aliases(names: frozenset[str], top_level: str) -> set[str]:
    found = set(names)
    for old, alias, name, value in _RENAMED.findall(top_level):
        if not found.isdisjoint(_WORD.findall(old or value)):
            found.add(alias or name)
    return found


def _callers_first(chunks: list[Chunk]) -> list[Chunk]:
    by_name = {chunk.name: chunk for chunk in chunks if chunk.name}
    callees = {
        chunk: [by_name[name] for name in sorted(by_name.keys() & chunk.code_words - {chunk.name})]
        for chunk in chunks
    }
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
