"""Remembers where each mesh was set, since it spreads launches that lie far from that line."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from ..process.frames import user_stack
from ..process.state import STATE
from ..protocol import Failure, Location

_set_at: dict[object, Location] = {}


def explain(failure: Failure) -> Failure:
    """The failure of a launch on several devices, with the `set_mesh` that is in force, if any."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.manual_axes or (at := _set_at.get(mesh.shape_tuple)) is None:
        return failure
    cause = f"`set_mesh` spreads it over {mesh.size}. If the code is meant for one, "
    cause += f"confine the mesh to a `with` block or pass `{STATE.option('devices')} 1`"
    return replace(
        failure,
        text=f"{failure.text}: {cause}",
        related=(("the mesh is set here", at),),
    )


def watched(set_mesh: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(set_mesh)
    def init(self: object, mesh: Any) -> None:
        set_mesh(self, mesh)
        if mesh is not None and (trail := user_stack()):
            _set_at[mesh.shape_tuple] = trail[0]

    return init
