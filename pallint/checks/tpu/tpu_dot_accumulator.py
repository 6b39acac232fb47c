"""A TPU matmul accumulates in fewer than 32 bits, or has unsigned inputs."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.dots import Dot, dots
from pallint.checks.helpers.edits import JNP, add_argument, written_in
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.dtypes import bits, kind_of, named_dtype, promoted_dtype
from pallint.model.graph import Call
from pallint.model.model import Model
from pallint.model.values import int_of
from pallint.names.imports import spell

_BFLOAT16_SINCE = (0, 12, 2)  # JAX then accumulates in float32, and rounds the result


def check(model: Model) -> Iterator[Report]:
    widened = "bfloat16" if model.target.jax_version >= _BFLOAT16_SINCE else None
    for dot in dots(model):
        call = dot.call
        if not dot.launch.on_tensor_core or call.name == "pl.dot" or _may_be_a_vector_product(dot):
            continue
        notes = [launch_note(dot.launch)]
        is_given = not call.lacks("preferred_element_type")
        result = (
            named_dtype(call.value("preferred_element_type"))
            if is_given
            else promoted_dtype(dot.left, dot.right)
        )
        if dot.unsigned:
            yield Report(
                call.site,
                f"a TPU matmul does not take {dot.unsigned}",
                notes,
                help="Cast to a signed type.",
            )
        elif result and bits(result) < 32 and result != widened:
            message = f"a TPU matmul accumulates in 32 bits, and this one asks for {result}"
            site = call.site_of("preferred_element_type")
            yield Report(
                site,
                message,
                notes,
                _fix(call, "float32" if kind_of(result) == "float" else "int32"),
            )


def _may_be_a_vector_product(dot: Dot) -> bool:
    """A product with one transposed row does not use the matrix unit."""
    shape = dot.right.shape
    if dot.call.name in ("lax.dot_general", "jnp.einsum"):
        return not shape or int_of(shape[0]) in (None, 1)
    return shape is not None and len(shape) == 1


def _fix(call: Call, dtype: str) -> Fix | None:
    site, wide, dot = (
        call.site,
        spell(call.site, f"{JNP}.{dtype}"),
        spell(call.site, f"{JNP}.matmul"),
    )
    if wide is None or dot is None:
        return None
    keyword = f"preferred_element_type={wide[0]}"
    if given := written_in(call, call.item("preferred_element_type")):
        edits = [given.replace(wide[0])]
    elif isinstance(site.node, cst.BinaryOperation):
        sides = ", ".join(site.at(side).text for side in (site.node.left, site.node.right))
        edits = [site.replace(f"{dot[0]}({sides}, {keyword})")]
    else:
        edits = add_argument(site, keyword) if call.lacks("preferred_element_type") else []
    return unsafe(f"Accumulate in {dtype}", *edits, *wide[1]) if edits else None
