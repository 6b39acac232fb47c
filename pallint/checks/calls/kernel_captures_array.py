"""A kernel uses an array that it did not get through a ref."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import Array, Launch
from pallint.model.model import Model
from pallint.model.values import Partial
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.capture"):
        array, inner = use.value(0), use.context.launch
        if inner is None or use.context.index_map or type(array) is not Array:
            continue
        launch = inner.lineage[-1]
        if launch.is_pipeline or launch.is_unseen or array.traced or not use.context.certain:
            continue
        takes_scalars = array.numpy or launch.launcher in ("pl.kernel", "pl.core_map")
        if takes_scalars and not array.shape:
            continue
        binding = _binding(launch, array)
        what = "array" if array.certain and array.shape != () else "traced value"
        yield Report(
            binding or use.site,
            f"the kernel captures the {what} `{(binding or use.site).brief}`",
            [
                ("the kernel uses it here", use.site),
                ("it is made here", array.origin),
                *[
                    ("`jit` makes its arguments tracers", one.site)
                    for one in launch.context.transforms[-1:]
                    if one.name == "jax.jit"
                ],
                launch_note(launch),
            ],
        )


def _binding(launch: Launch, array: Array) -> Site | None:
    """The argument of the partial that brings the array in."""
    kernel = launch.value("kernel")
    if type(kernel) is not Partial:
        return None
    bound = (*kernel.bound.positional, *kernel.bound.keywords.values())
    return next((site for value, site in bound if value is array), None)
