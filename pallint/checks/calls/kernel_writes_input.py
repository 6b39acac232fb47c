"""A mesh kernel writes to an operand that was passed as an array."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import Array
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    if model.target.jax_version < (0, 12, 1):
        return
    for access in model.accesses:
        buffer = access.ref.buffer
        launch, operand = buffer.launch, buffer.declared
        if not (access.writes and launch and operand) or buffer.role != "input":
            continue
        if access.via and access.via.name == "plgpu.copy_gmem_to_smem":
            continue  # its operands are swapped, which has its own rule
        is_array = (
            type(operand.value) is Array
            and operand.value.certain
            and operand.value.shape is not None
        )
        if is_array and launch.launcher in ("pl.kernel", "plgpu.kernel") and access.context.certain:
            yield Report(
                access.site,
                f"the kernel writes to `{buffer.name}`, an input that was passed as an array",
                [("the operand", operand.site), launch_note(launch)],
            )
