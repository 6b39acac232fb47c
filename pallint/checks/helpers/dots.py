"""The matrix products in kernels."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pallint.model.graph import Array, Call, Launch
from pallint.model.model import Model
from pallint.model.values import str_of


class Dot(NamedTuple):
    call: Call
    launch: Launch
    left: Array
    right: Array

    @property
    def unsigned(self) -> str | None:
        return next(
            (one for one in (self.left.dtype, self.right.dtype) if one and one.startswith("uint")),
            None,
        )


def dots(model: Model) -> Iterator[Dot]:
    for call in model.calls(
        "jnp.dot", "jnp.matmul", "jnp.einsum", "lax.dot", "lax.dot_general", "pl.dot"
    ):
        operands = call.arguments.values[call.name == "jnp.einsum" :][:2]
        launch = call.context.launch
        if launch is None or not call.context.certain or len(operands) != 2 or not _contracts(call):
            continue
        left, right = operands
        if type(left) is Array and type(right) is Array and () not in (left.shape, right.shape):
            yield Dot(call, launch, left, right)


def einsum_terms(call: Call) -> list[str] | None:
    """The letters of both operands and of the result."""
    match = re.fullmatch(r"(\w+),(\w+)->(\w*)", (str_of(call.value(0)) or "").replace(" ", ""))
    return list(match.groups()) if match and call.name == "jnp.einsum" else None


def _contracts(call: Call) -> bool:
    if call.name != "jnp.einsum":
        return True
    terms = einsum_terms(call)
    return terms is not None and bool(set(terms[0]) & set(terms[1]) - set(terms[2]))
