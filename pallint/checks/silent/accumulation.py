"""The buffers whose every use is in sight, and the stores that build on their old contents."""

from collections.abc import Iterator

from pallint.checks.blocks import program_axis
from pallint.model.choices import known_truth
from pallint.model.events import Access, Guard
from pallint.model.launch import Buffer, Launch, Role
from pallint.model.model import Model
from pallint.model.shapes import is_whole
from pallint.model.values import Array, int_of


def tracked_buffers(model: Model, *roles: Role) -> Iterator[tuple[Launch, Buffer]]:
    for launch in model.launches:
        if (
            launch.complete
            and not launch.is_pipeline
            and launch.kernel
            and not launch.context.detached
        ):
            for buffer in launch.with_role(*roles):
                if not buffer.escaped and buffer.space not in ("ACC", "TMEM"):
                    yield launch, buffer


def may_be_aliased(launch: Launch) -> bool:
    aliases = launch.value("input_output_aliases")
    return known_truth(aliases) is not False if aliases else not launch.call.arguments.exact


def accumulates(access: Access) -> bool:
    """Whether a store's value is computed from what the same buffer held."""
    value = access.stored.value if access.stored else None
    return type(value) is Array and any(
        load.ref.buffer is access.ref.buffer for load in value.reads
    )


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
    term = guards[0].condition.term if len(guards) == 1 and guards[0].condition else None
    if term is None or term.op != "==" or guards[0].kind != "when" or not guards[0].truth:
        return None
    index, other = term.operands if type(term.operands[0]) is Array else term.operands[::-1]
    return program_axis(index) if int_of(other) == 0 else None
