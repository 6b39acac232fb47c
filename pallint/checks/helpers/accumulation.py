"""The buffers whose every use is in sight, and the stores that build on their old contents."""

from collections.abc import Iterator

from pallint.checks.helpers.blocks import program_axis
from pallint.checks.helpers.steps import tested_step
from pallint.model.choices import known_truth
from pallint.model.graph import Access, Array, Buffer, Launch, Role
from pallint.model.model import Model
from pallint.model.shapes import is_whole
from pallint.model.values import Guard, int_of


def tracked_buffers(
    model: Model, *roles: Role, in_pipelines: bool = False
) -> Iterator[tuple[Launch, Buffer]]:
    for launch in model.launches:
        if launch.is_pipeline and not (in_pipelines and _is_plain_pipeline(launch)):
            continue
        if launch.complete and launch.kernel and not launch.context.detached:
            for buffer in launch.with_role(*roles):
                if not buffer.escaped and buffer.space not in ("ACC", "TMEM"):
                    yield launch, buffer


def _is_plain_pipeline(launch: Launch) -> bool:
    """Whether it makes its own buffers, and nothing but its body fills them."""
    operands = launch.operands
    is_plain = operands is not None and operands.exact and operands.keywords.keys() <= {"scratches"}
    return is_plain and launch.launcher != "plgpu.emit_pipeline_warp_specialized"


def may_be_aliased(launch: Launch) -> bool:
    aliases = launch.value("input_output_aliases")
    return known_truth(aliases) is not False if aliases else not launch.call.arguments.exact


def loads_in(store: Access) -> set[Buffer]:
    """The buffers that a stored value is certainly computed from."""
    value = store.stored.value if store.stored else None
    return {load.ref.buffer for load in value.reads} if type(value) is Array else set()


def accumulates(access: Access) -> bool:
    """Whether a store's value is computed from what the same buffer held."""
    return access.ref.buffer in loads_in(access)


def covers_block(access: Access) -> bool:
    return (
        access.ref.index == ()
        and access.index is not None
        and all(is_whole(item.value) for item in access.index)
    )


def kernel_guards(launch: Launch, access: Access) -> list[Guard]:
    """The conditions and loops between the kernel's top and an access."""
    inner = access.context.guards[len(launch.context.guards) :]
    return [guard for guard in inner if guard.kind != "checked"]


def first_step_axis(guards: list[Guard]) -> int | None:
    """The axis, if the only guard is `pl.when(pl.program_id(axis) == 0)`."""
    tested = tested_step(guards[0]) if len(guards) == 1 else None
    return program_axis(tested[0]) if tested and int_of(tested[1]) == 0 else None
