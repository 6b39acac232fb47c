"""What a deeper check is asked to do, and what it hands back."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pallint.findings import Finding
from pallint.phrases import counted
from pallint.target import Target

if TYPE_CHECKING:  # they would add a fifth to the time of a cached run
    from pallint.trace.rows import Description, Row
    from pallint.worker.protocol import Location

Progress = Callable[[str], None] | None
WrittenEntry = str | tuple[str, str]  # a call, or a call and its reference
DEFAULT_DEVICES, DEFAULT_VARIANTS = 4, 200


class TraceOptions(NamedTuple):
    target: Target
    root: str
    python: str | None = None  # None: the project's virtual environment, else this interpreter
    timeout: float | None = None  # for a program, or for each module, entry and compilation
    devices: int = DEFAULT_DEVICES
    compile: bool = False
    simulate: bool | None = None  # None: a program's launches, within the budget
    inspect: bool = False
    variants: int = DEFAULT_VARIANTS  # the budget of each sweep
    show_cpu: bool = False
    prove_all: bool = False
    allow_writes: bool = False
    is_gated: bool = False  # a share of the launches must be checked in full, so say which are not
    has_own_entries: bool = False  # the command gave them, and not the settings


class LaunchCounts(NamedTuple):
    """Distinct launches, by how far they were checked."""

    full: int = 0
    partial: int = 0
    only_lowered: int = 0
    unreached: int = 0

    @property
    def percent_in_full(self) -> float:
        return 100 * self.full / max(sum(self), 1)

    def __str__(self) -> str:
        if not any(self):
            return "No launch was checked."
        labels = ("checked in full", "in part", "only lowered", "not reached")
        shown = [f"{n} {label}" for n, label in zip(self, labels, strict=True)]
        parts = [shown[0], *(text for text, n in zip(shown[1:], self[1:], strict=True) if n)]
        return f"{counted(sum(self), 'launch', 'launches')}: {', '.join(parts)}."


class TraceResult(NamedTuple):
    findings: list[Finding]
    files: list[str]  # the user's files that hold launches
    counts: LaunchCounts
    warnings: list[str]
    launches: list[Description]  # if `inspect` is set; those of sweeps are in their rows
    lowered: frozenset[Location] = frozenset()  # the lines of the launches that JAX accepts
    remarks: tuple[str, ...] = ()  # for the summary
    rows: tuple[Row, ...] = ()  # if `inspect` is set: for each entry or variant, on each chip
    stopped_by: int | None = None  # the signal with which the user ended the program
    idle_tests: frozenset[Location] = frozenset()  # skipped or deselected, or expecting an error
    test_files: frozenset[str] = frozenset()  # those that pytest has collected
    imported: frozenset[str] = frozenset()  # the user's files that a program has imported
    is_only_read: bool = False  # the installed jax is too old to trace
    witness_tests: tuple[str, ...] = ()  # the source of a pytest test for each witness
    in_full: frozenset[str] = frozenset()  # the files all of whose launches were checked in full
