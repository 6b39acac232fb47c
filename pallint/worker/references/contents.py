"""What the jaxpr of a function, or of its reference, holds and costs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..compat.computations import contents
from ..compat.jaxprs import bodies, is_literal, opened

_CUSTOM_GRADIENT = "custom_vjp_call"
_FLOPS_AN_ELEMENT = 200  # of a product, that take as long as one element of another operation


def _is_launch(equation: Any) -> bool:
    return "interpret" in equation.params


def has_launch(body: Any) -> bool:
    return any(map(_is_launch, contents(body)[0]))


def has_custom_gradient(body: Any) -> bool:
    return any(each.primitive.name == _CUSTOM_GRADIENT for each in contents(body)[0])


def is_differentiable(body: Any) -> bool:
    """Returns whether each launch stands inside a `custom_vjp`."""
    return all(
        not _is_launch(each) and all(map(is_differentiable, bodies(each)))
        for each in opened(body).eqns
        if each.primitive.name != _CUSTOM_GRADIENT
    )


def factor_types(body: Any) -> Iterator[Any]:
    """Yields the types that its matrix products take, in its kernels too."""
    for equation in opened(body).eqns:
        if equation.primitive.name == "dot_general" or "mma" in equation.primitive.name:
            yield from (each.aval.dtype for each in equation.invars)
        for inner in bodies(equation):
            yield from factor_types(inner)


def sizes(body: Any) -> Iterator[tuple[int, float]]:
    """Yields the elements of each operation's results, and its work in such elements."""
    for equation in opened(body).eqns:
        shapes = (getattr(var.aval, "shape", ()) for var in equation.outvars)
        elements, depth = sum(map(math.prod, shapes)), 0
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        yield elements, elements * (1 + 2 * depth / _FLOPS_AN_ELEMENT)
        for inner in () if _is_launch(equation) else bodies(equation):
            yield from ((n, work * equation.params.get("length", 1)) for n, work in sizes(inner))


def depends(body: Any, marks: Sequence[bool]) -> list[bool]:
    """Returns, for each result, whether it may depend on one of the marked inputs."""
    jaxpr = opened(body)
    reached = {var for var, is_marked in zip(jaxpr.invars, marks, strict=True) if is_marked}

    def marked(atoms: Sequence[Any]) -> list[bool]:
        return [not is_literal(atom) and atom in reached for atom in atoms]

    for equation in jaxpr.eqns:
        given = marked(equation.invars)
        if equation.primitive.name in ("jit", "pjit", "shard_map"):
            results = depends(equation.params["jaxpr"], given)
            reached.update(var for var, each in zip(equation.outvars, results, strict=True) if each)
        elif any(given) or equation.effects:
            reached.update(equation.outvars)
    return marked(jaxpr.outvars)
