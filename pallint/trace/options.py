"""What a deeper check is asked to do, and what it hands back."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pallint.findings import Finding
from pallint.target import Target

Progress = Callable[[str], None] | None
DEFAULT_VARIANTS = 200


class TraceOptions(NamedTuple):
    target: Target
    root: str
    python: str | None = None  # None: the project's virtual environment, else this interpreter
    timeout: float | None = None  # for a program, or for each module, entry and compilation
    devices: int = 4
    compile: bool = False
    simulate: bool = False
    inspect: bool = False
    variants: int = DEFAULT_VARIANTS  # the budget of each sweep


class TraceResult(NamedTuple):
    findings: list[Finding]
    files: list[str]  # the user's files that hold launches
    summary: str  # such as "traced 3 of 4 launches"
    warnings: list[str]
    launches: list[Any]  # JSON-like descriptions, if `inspect` is set
