"""Which loads and stores each value may depend on, as a graph whose nodes are numbers."""

from collections.abc import Hashable, Iterable

from ..compat.ops import Ref

NOTHING = 0
SCALARS = 1  # stands for the scalars that were read from operands, which are not told apart


class Dataflow:
    """A node's parents have smaller numbers than it has."""

    def __init__(self) -> None:
        self.parents: list[tuple[int, ...]] = [(), ()]
        self.has_input = [False, True]
        self.inputs: dict[int, Ref] = {}  # the nodes that are loads from an input
        self.used = {SCALARS}  # these steer the kernel, or went where the machine cannot follow
        self._loads: dict[Hashable, int] = {}

    def node(self, *parents: int) -> int:
        self.parents.append(parents)
        self.has_input.append(any(map(self.has_input.__getitem__, parents)))
        return len(self.parents) - 1

    def join(self, left: int, right: int) -> int:
        return left or right if left == right or not (left and right) else self.node(left, right)

    def load(self, ref: Ref, part: Hashable) -> int:
        """The same node for the same part, whoever loads it."""
        if (node := self._loads.get((ref, part))) is None:
            node = self._loads[ref, part] = self.node()
            self.has_input[node], self.inputs[node] = True, ref
        return node

    def ancestors(self, nodes: Iterable[int], since: int = 0) -> set[int]:
        """The nodes themselves and all that they depend on. One before `since` is not followed."""
        found = set(pending := list(nodes))
        while pending:
            node = pending.pop()
            for parent in self.parents[node] if node > since else ():
                if parent not in found:
                    found.add(parent)
                    pending.append(parent)
        return found

    def descendants(self, nodes: Iterable[int]) -> set[int]:
        found = set(nodes)
        for node in range(min(found, default=len(self.parents)), len(self.parents)):
            if not found.isdisjoint(self.parents[node]):
                found.add(node)
        return found
