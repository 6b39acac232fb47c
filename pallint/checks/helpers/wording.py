"""Phrases and related places that many rules share."""

from pallint.checks.report import Note
from pallint.model.graph import (
    ArityMismatch,
    Buffer,
    Call,
    IndexMap,
    Launch,
    Record,
    Ref,
    Surroundings,
)
from pallint.phrases import counted
from pallint.target import Backend
from pallint.worker.conventions import BACKEND_NAMES


def backend_names(backends: frozenset[Backend]) -> str:
    return " or ".join(name for backend, name in BACKEND_NAMES.items() if backend in backends)


def takes(mismatch: ArityMismatch, noun: str) -> str:
    """`takes 2 refs`, or `takes at most 3 refs`."""
    if mismatch.fewest == mismatch.most:
        return f"takes {counted(mismatch.fewest, noun)}"
    if mismatch.given < mismatch.fewest or mismatch.most is None:
        return f"needs at least {counted(mismatch.fewest, noun)}"
    return f"takes at most {counted(mismatch.most, noun)}"


def launch_note(launch: Launch | None) -> Note:
    if launch and launch.is_unseen:
        return "this is evidently a kernel", launch.site
    return "the launch", launch.site if launch else None


def setting_note(launch: Launch | None, name: str, text: str) -> Note:
    item = launch.settings.get(name) if launch else None
    return text, item.site if item else None


def spec_note(spec: Call | None) -> Note:
    return "the BlockSpec", spec.site if spec else None


def map_notes(run: IndexMap) -> list[Note]:
    return [spec_note(run.spec), launch_note(run.launch)]


def declaration_note(buffer: Buffer) -> Note:
    """Where a ref got its shape and its memory space."""
    if buffer.spec:
        return "the ref's BlockSpec", buffer.spec.site
    declared = buffer.declared
    if declared is None:
        return "", None
    is_record = type(declared.value) is Record
    return "the ref comes from here", declared.value.origin if is_record else declared.site


def ref_notes(ref: Ref, context: Surroundings) -> list[Note]:
    return [declaration_note(ref.buffer), launch_note(context.launch)]
