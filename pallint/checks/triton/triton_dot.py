"""A Triton matmul has operands that Triton cannot multiply."""

from collections.abc import Iterator

from pallint.checks.helpers.dots import Dot, dots, einsum_terms
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for dot in dots(model):
        if dot.launch.backend == "triton" and (problem := _problem(dot)):
            yield Report(dot.call.site, f"a Triton matmul {problem}", [launch_note(dot.launch)])


def _problem(dot: Dot) -> str | None:
    terms = einsum_terms(dot.call)
    shapes = [shape for shape in (dot.left.shape, dot.right.shape) if shape is not None]
    ranks = [len(term) for term in terms[:2]] if terms else [len(shape) for shape in shapes]
    if (rank := next((rank for rank in ranks if rank != 2), None)) is not None:
        return f"takes two matrices, and one operand has {counted(rank, 'dimension')}"
    if dot.unsigned:
        return f"does not take {dot.unsigned}"
    types = dot.left.dtype, dot.right.dtype
    if None not in types and types[0] != types[1] and dot.call.name != "jnp.einsum":
        return f"takes operands of one dtype, not {types[0]} and {types[1]}"
    return None
