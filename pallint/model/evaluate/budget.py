"""Keeps evaluation close to linear in the size of the file. Past a limit, values are unknown."""

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst

FILE_STEPS = 150_000  # expressions; after them, only code that has never run is followed
DEEPEST_CALL = 20
LONGEST_SEQUENCE = 64
LONGEST_UNROLL = 16
UNROLL_STEPS = 500  # for each loop
LONGEST_BYSTANDER = 2500  # characters, of a host function without Pallas
_REPEATS = 2  # a function is followed this often, whatever it costs
_FUNCTION_STEPS = 3_000  # and more often while its calls have cost less than this


class StepBudget:
    def __init__(self) -> None:
        self.steps = 0
        # By the nodes' ids, since libcst hashes a node in Python.
        self._entries: defaultdict[int, int] = defaultdict(int)
        self._spent: defaultdict[int, int] = defaultdict(int)
        self._reached: set[int] = set()
        self._skipped: defaultdict[int, dict[int, cst.CSTNode]] = defaultdict(dict)

    @property
    def exhausted(self) -> bool:
        return self.steps > FILE_STEPS

    def allows(self, function: cst.CSTNode) -> bool:
        entries = self._entries[id(function)]
        if self.exhausted:
            return entries == 0
        return entries < _REPEATS or self._spent[id(function)] < _FUNCTION_STEPS

    def enter(self, function: cst.CSTNode) -> int:
        self._entries[id(function)] += 1
        return self.steps

    def leave(self, function: cst.CSTNode, entered_at: int) -> None:
        self._spent[id(function)] += self.steps - entered_at + 1

    def reach(self, code: cst.CSTNode) -> None:
        self._reached.add(id(code))

    def skip(self, code: cst.CSTNode, function: cst.CSTNode) -> None:
        """Notes that `code`, in the top-level `function`, is dead for the arguments at hand."""
        self._skipped[id(function)][id(code)] = code

    def has_run(self, function: cst.CSTNode) -> bool:
        return id(function) in self._reached

    def unseen(self, function: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The parts of `function` that were dead in every run."""
        skipped = self._skipped[id(function)].items()
        return (code for key, code in skipped if key not in self._reached)
