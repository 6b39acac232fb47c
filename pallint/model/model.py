"""The semantic model of one module, which the checks query."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from pallint.catalog.chips import fallback_backend
from pallint.model.graph import Access, Call, IndexMap, Launch, Surroundings
from pallint.source.syntax import SyntaxTree
from pallint.target import BACKENDS, Backend, Target


@dataclass(eq=False)
class Model:
    """Code that several calls reach appears once for each, with what that call passed."""

    tree: SyntaxTree
    target: Target
    launches: list[Launch] = field(default_factory=list)
    index_maps: list[IndexMap] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    calls_by_name: dict[str, list[Call]] = field(default_factory=lambda: defaultdict(list))
    imported_backends: set[Backend] = field(default_factory=set)
    dependencies: tuple[str, ...] = ()

    def calls(self, *names: str) -> Iterator[Call]:
        for name in names:
            yield from self.calls_by_name.get(name, ())

    @property
    def default_backends(self) -> frozenset[Backend]:
        """What code that shows no backend may be meant for."""
        chosen = fallback_backend(self.target)
        return frozenset([chosen] if chosen else self.imported_backends or BACKENDS)

    def backends_at(self, context: Surroundings) -> frozenset[Backend]:
        return context.launch.backends if context.launch else self.default_backends

    def mentions(self, *words: str) -> bool:
        return any(word in self.tree.source.text for word in words)
