"""The starts and the waits that meet on each DMA semaphore."""

from typing import NamedTuple

from pallint.checks.helpers.semaphores import LOCAL_COPIES, REMOTE_COPIES, buffer_of
from pallint.checks.helpers.slots import by_slot
from pallint.model.graph import Buffer, Call, Launch, Record, Ref

# The semaphores of a descriptor that each method counts on.
_SIDES = {
    "copy().start": ("sem", "send_sem", "recv_sem"),
    "copy().wait": ("sem", "send_sem", "recv_sem"),
    "copy().wait_recv": ("sem", "recv_sem"),
    "copy().wait_send": ("sem", "send_sem"),
}


class CopyStep(NamedTuple):
    call: Call  # the start or the wait
    copy: Call  # its descriptor
    side: str

    @property
    def waits(self) -> bool:
        return self.call.name.startswith("copy().wait")


class SemaphoreUses(NamedTuple):
    steps: list[CopyStep]
    is_one_semaphore: bool  # if not, it lumps those of an array together


def semaphore_uses(launch: Launch, semaphores: Buffer) -> list[SemaphoreUses]:
    """Empty unless every use of `semaphores` is understood."""
    uses: list[tuple[Ref, CopyStep]] = []
    for call in launch.events:
        if type(call) is not Call or call.name.startswith("op."):
            continue
        receiver = call.value(0) if call.name.startswith("copy().") else None
        copy = receiver.call if type(receiver) is Record else call
        if ".make_" in call.name or semaphores not in map(buffer_of, copy.arguments.values):
            continue
        sides = _SIDES.get(call.name if receiver else "copy().start")
        if not sides or not _is_plain(copy) or call.context.detached:
            return []
        for side in sides:
            if type(ref := copy.value(side)) is Ref and ref.buffer is semaphores:
                uses.append((ref, CopyStep(call, copy, side)))
    groups = by_slot(uses)
    if groups is None:
        return [SemaphoreUses([step for _, step in uses], False)]
    return [SemaphoreUses(steps, True) for steps in groups]


def _is_plain(copy: Call) -> bool:
    if copy.name in LOCAL_COPIES:
        return copy.arguments.exact and copy.lacks("src_sem")
    return copy.name in REMOTE_COPIES and all(map(copy.value, ("send_sem", "recv_sem")))
