"""Which of a computation's arguments each operand of its launches is computed from."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .computations import contents
from .constants import CALLS
from .equations import is_ref
from .jaxprs import bodies, is_literal, opened, scan_split

CONSTANTS, OTHER = -1, -2  # stand for all that it closes over, and for a launch's result or a ref
Sources = frozenset[int]


def of_operands(
    body: Any, is_made: Callable[[Any], bool]
) -> Iterator[tuple[Any, Sequence[Sources]]]:
    """Yields each equation that `is_made` picks, with the sources of its operands."""
    found: list[tuple[Any, Sequence[Sources]]] = []

    def through(body: Any, inputs: Sequence[Sources], around: Sources) -> list[Sources]:
        """Returns the sources of a body's results. `around` decides whether it runs."""
        jaxpr = opened(body)
        known = dict(zip(jaxpr.invars, inputs, strict=False))

        def read(atom: Any) -> Sources:
            own = {CONSTANTS} if is_literal(atom) else known.get(atom, {CONSTANTS})
            return around.union(own, {OTHER} if is_ref(atom.aval) else ())

        for equation in jaxpr.eqns:
            results = apply(equation, list(map(read, equation.invars)), around)
            known.update(zip(equation.outvars, results, strict=False))
        return list(map(read, jaxpr.outvars))

    def apply(equation: Any, operands: list[Sources], around: Sources) -> list[Sources]:
        name, inner, every = equation.primitive.name, bodies(equation), around.union(*operands)
        if is_made(equation):
            found.append((equation, operands))
            return [frozenset({OTHER})] * len(equation.outvars)
        if name in CALLS or name == "shard_map":
            return through(inner[0], operands, around)
        if any(is_made(each) for own in inner for each in contents(own)[0]):
            every |= {OTHER}
            for own in inner:
                inputs = [every] * len(opened(own).invars)
                if name == "scan":
                    fixed, carried = scan_split(equation.params)
                    inputs = [*operands[:fixed], *inputs[:carried], *operands[fixed + carried :]]
                through(
                    own,
                    operands[1:] if name == "cond" else inputs,
                    around.union(*operands[: name == "cond"]),
                )
        return [every] * len(equation.outvars)

    through(body, [frozenset({at}) for at in range(len(opened(body).invars))], frozenset())
    return iter(found)
