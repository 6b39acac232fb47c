"""Lowers one launch for its real backend, as a program of its own."""

from jax.stages import Lowered

from ..compat.programs import traced_alone
from ..protocol import CapturedLaunch


def lower(launch: CapturedLaunch) -> Lowered | Exception:
    """The program, or the backend's objection. An error that is raised is pallint's own."""
    traced = traced_alone(launch)
    platform = "tpu" if launch.backend == "tpu" else "cuda"
    try:
        lowered: Lowered = traced.lower(lowering_platforms=(platform,))
    except Exception as error:
        return error
    return lowered
