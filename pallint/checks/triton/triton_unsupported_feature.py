"""A Triton launch uses something that only other backends have."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.choices import is_none
from pallint.model.graph import Array
from pallint.model.model import Model
from pallint.model.values import items_of

CALLS = ("pltriton.load",)
_REMEDIES = {
    "scratch_shapes": "Keep the temporaries in values, and carry them through `lax.fori_loop`.",
    "num_scalar_prefetch": (
        "Pass the scalars as an ordinary input, and index with them in the kernel."
    ),
    "grid": "Launch the largest grid that can occur, and skip the spare steps with `pl.when`.",
}


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.backend != "triton" or launch.launcher != "pl.pallas_call":
            continue
        traced = [
            size
            for size in launch.grid or ()
            if type(size) is Array and size.certain and not size.numpy
        ]
        used = {
            "scratch_shapes": ("scratch buffers", items_of(launch.value("scratch_shapes"))),
            "num_scalar_prefetch": ("scalar prefetch", launch.prefetch),
            "grid": ("grid sizes that are JAX arrays", traced),
        }
        for setting, (feature, is_used) in used.items():
            if is_used:
                yield Report(
                    launch.site_of(setting),
                    f"Triton does not support {feature}",
                    [launch_note(launch)],
                    help=_REMEDIES[setting],
                )
    for call in model.calls(*CALLS):
        other = call.value("other")
        if call.lacks("mask") and other is not None and is_none(other) is False:
            yield Report(
                call.site_of("other"),
                "`other` fills masked elements, so it needs a `mask`",
                help="Pass a `mask`, or drop `other`.",
            )
