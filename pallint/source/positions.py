"""Where each node of a tree lies in its text.

This is libcst's own method, printing the tree, at a fifth of the cost of its PositionProvider:
it notes token numbers, and turns them into rows and columns only for the nodes asked about.
"""

from bisect import bisect_right
from contextlib import AbstractContextManager
from itertools import accumulate

import libcst as cst
from libcst._nodes.internal import CodegenState


class _Recorder(CodegenState, AbstractContextManager[None]):
    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.bounds: dict[cst.CSTNode, tuple[int, int]] = {}
        self._starts: list[int] = []
        self._open: list[tuple[cst.CSTNode, int, cst.CSTNode | None, cst.CSTNode | None]] = []

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.bounds.setdefault(node, (self._starts.pop(), len(self.tokens)))

    def record_syntactic_position(  # type: ignore[override]
        self,
        node: cst.CSTNode,
        *,
        start_node: cst.CSTNode | None = None,
        end_node: cst.CSTNode | None = None,
    ) -> AbstractContextManager[None]:
        self._open.append((node, len(self.tokens), start_node, end_node))
        return self

    def __exit__(self, *_: object) -> None:
        node, start, first, last = self._open.pop()
        end = self.bounds[last][1] if last else len(self.tokens)
        self.bounds[node] = (self.bounds[first][0] if first else start, end)


class Positions:
    def __init__(self, module: cst.Module) -> None:
        recorder = _Recorder(module)
        module._codegen(recorder)
        self._bounds = recorder.bounds
        self._offsets = [0, *accumulate(map(len, recorder.tokens))]
        self.lines = "".join(recorder.tokens).split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def of(self, node: cst.CSTNode) -> list[tuple[int, int]]:
        """The start and the end, each as an index into `lines` and an index into that line."""
        last = len(self._offsets) - 1
        offsets = [self._offsets[min(token, last)] for token in self._bounds[node]]
        rows = [bisect_right(self._line_starts, offset) - 1 for offset in offsets]
        return [(row, at - self._line_starts[row]) for row, at in zip(rows, offsets, strict=True)]
