"""Answers pallint's question: given these outcomes, which variants of this sweep come next?"""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ..entry_syntax import ARRAY, ArrayType, names_in, parse, parse_equals
from ..protocol import Round, Tried
from .choice import choose
from .constants import constants_of
from .space import Space
from .spelling import variant_at


class Planner:
    def __init__(
        self,
        sweep: str,
        names: dict[str, Any],
        is_followed: Callable[[str], bool],
        equals: str | None = None,
    ) -> None:
        """Raises ClauseError, as `next_round` may."""
        tree = parse(sweep)
        assert isinstance(tree, ast.GeneratorExp)
        self._call, self._equals = tree.elt, parse_equals(equals) if equals else None
        self._space = Space(tree.generators, {**names, ARRAY: ArrayType})
        written = [node.value for node in ast.walk(tree.elt) if isinstance(node, ast.Constant)]
        named = map(names.get, names_in(tree.elt))
        self._constants = constants_of([*written, *named], is_followed)

    def next_round(self, history: Sequence[Tried], budget: int) -> Round:
        points = choose(self._space, history, budget, self._constants)
        variants = tuple(
            variant_at(point, self._call, self._space, self._equals) for point in points
        )
        return Round(variants, self._space.size)
