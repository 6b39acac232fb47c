"""A kernel cannot take the refs that its launch passes."""

from collections.abc import Iterator

from pallint.checks.report import Report
from pallint.checks.wording import counted, launch_note, setting_note, takes
from pallint.model.frames import function_name, heading
from pallint.model.launch import Launch, Role
from pallint.model.model import Model
from pallint.model.values import Const, Number, items_of

_NOUNS: dict[Role, str] = {
    "unknown": "tuple of grid indices",
    "prefetch": "prefetched operand",
    "input": "input",
    "output": "output",
    "scratch": "scratch buffer",
}


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        mismatch, kernel = launch.mismatch, launch.kernel
        if mismatch is None or kernel is None or _declarations_are_wrong(launch):
            continue
        parts = [counted(count, _NOUNS[role]) for role, count in launch.counts.items() if count]
        problem = f"{takes(mismatch, 'positional argument')}, but gets {mismatch.given}"
        if mismatch.bound_twice:
            problem = f"gets a ref for `{mismatch.bound_twice}`, which is also bound by keyword"
        operands = launch.operands.positional if launch.operands else []
        notes = [
            launch_note(launch),
            setting_note(launch, "kernel", "the kernel is given here"),
            setting_note(launch, "num_scalar_prefetch", "prefetched operands come first"),
            ("the operands", operands[0].site if operands else None),
            setting_note(launch, "out_shape", "the outputs"),
            setting_note(launch, "scratch_shapes", "the scratch buffers"),
        ]
        message = f"`{function_name(kernel)}` {problem}: {', '.join(parts) or 'nothing'}"
        yield Report(heading(kernel), message, notes)


def _declarations_are_wrong(launch: Launch) -> bool:
    """Another rule reports these, and the count means nothing until they are mended."""
    outputs = items_of(launch.value("out_shape")) or []
    if any(isinstance(item.value, Const | Number) and item.value.kind for item in outputs):
        return True
    return not launch.call.lacks("grid_spec") and launch.call.item("scratch_shapes") is not None
