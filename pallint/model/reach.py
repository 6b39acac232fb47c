"""Which definitions of a module are worth evaluating, judged by their text alone."""

import re

import libcst as cst

from pallint.source.syntax import Chunk, SyntaxTree
from pallint.source.walk import walk

_LAUNCHERS = "pallas_call core_map emit_pipeline emit_pipeline_warp_specialized"
LAUNCHES = re.compile(r"pallas_call|core_map|emit_pipeline|\bkernel\s*[(,]")
# What a rule can object to without knowing the launch that the code belongs to.
_CHECKED_API = frozenset(
    f"""{_LAUNCHERS} BlockSpec CompilerParams CostEstimate Barrier Mesh SMEM SwizzleTransform
    axis_index debug debug_print inline_mgpu loop make_async_copy make_async_remote_copy
    multiple_of program_id semaphore_signal semaphore_wait tile_offset when load""".split()
)
_RENAMED = re.compile(r"\b(\w+)[ \t]+as[ \t]+(\w+)|^[ \t]*(\w+)[ \t]*=[ \t]*([\w.(]+)", re.M)
_WORD = re.compile(r"\w+")


def uses_checked_api(code: cst.CSTNode) -> bool:
    return any(type(node) is cst.Name and node.value in _CHECKED_API for node in walk(code))


def relevant_chunks(tree: SyntaxTree) -> list[Chunk]:
    """The definitions that use Pallas or lead to a launch. Callers come before their callees."""
    top_level = "".join(chunk.text for chunk in tree.chunks if not chunk.name)
    renamed = [
        (alias or name, old or value) for old, alias, name, value in _RENAMED.findall(top_level)
    ]
    checked = _CHECKED_API | {new for new, old in renamed if _CHECKED_API & {*_WORD.findall(old)}}
    launchers = {new for new, old in renamed if LAUNCHES.search(f"{old}(")}
    # A definition under `if` or `try` lies in a chunk without a name.
    named = [chunk for chunk in tree.chunks if chunk.name or "def " in chunk.text]
    launching = [one for one in named if LAUNCHES.search(one.text) or launchers & one.words]
    for callee in launching:  # grows as callers are found
        launching += [one for one in named if callee.name in one.words and one not in launching]
    users = [chunk for chunk in named if not checked.isdisjoint(chunk.words)]
    return _callers_first(list(dict.fromkeys(launching + users)))


def _callers_first(chunks: list[Chunk]) -> list[Chunk]:
    by_name = {chunk.name: chunk for chunk in chunks if chunk.name}
    callees = {
        chunk: [by_name[name] for name in sorted(chunk.words & by_name.keys() - {chunk.name})]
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
