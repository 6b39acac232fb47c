"""Which definitions of a module are worth evaluating, judged by their text alone."""

import re

import libcst as cst

from pallint.catalog.pallas import kernel_operations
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
_FROM_PALLAS = re.compile(r"\b(?:pl|pallas|tpu|triton|mosaic_gpu)\w*+\.(\w++)")
_WORD = re.compile(r"\w+")


def uses_checked_api(code: cst.CSTNode) -> bool:
    return any(type(node) is cst.Name and node.value in _CHECKED_API for node in walk(code))


def names_launcher(chunk: Chunk) -> bool:
    words = chunk.code_words
    if "kernel" in words and _KERNEL_LAUNCH.search(chunk.code):
        return True
    return not _LAUNCHERS.isdisjoint(words)


def may_hold_kernel(chunk: Chunk) -> bool:
    words = chunk.code_words & kernel_operations()
    if not _CHECKED_ANYWHERE.isdisjoint(words):
        return True
    return bool(words) and not words.isdisjoint(_FROM_PALLAS.findall(chunk.code))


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
    callees = _callees(named)
    callers: dict[Chunk, list[Chunk]] = {chunk: [] for chunk in named}
    for chunk in named:
        for callee in callees[chunk]:
            callers[callee].append(chunk)
    leads_to_launch = dict.fromkeys(launching, True)
    for callee in launching:  # grows as callers are found
        launching += [caller for caller in callers[callee] if caller not in leads_to_launch]
        leads_to_launch |= dict.fromkeys(callers[callee], True)
    users = [chunk for chunk in named if checked & chunk.code_words or may_hold_kernel(chunk)]
    ordered = _callers_first(list(dict.fromkeys(launching + users)))
    return {chunk: chunk in leads_to_launch for chunk in ordered}


def _with_aliases(names: frozenset[str], top_level: str) -> set[str]:
    found = set(names)
    for old, alias, name, value in _RENAMED.findall(top_level):
        if not found.isdisjoint(_WORD.findall(old or value)):
            found.add(alias or name)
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
