"""Works out what each file becomes once no fix is left to apply. Writes nothing."""

import ast
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pallint.findings import Finding
from pallint.fix.edits import EditSet, splice
from pallint.lint.outcome import Outcome, check_inputs
from pallint.lint.reading import Runner
from pallint.project.discovery import Input
from pallint.project.project import Project
from pallint.project.selection import ALWAYS_SELECTED
from pallint.project.stamps import stamp_of
from pallint.source.document import Cell, Document
from pallint.source.loading import load_document, read_bytes
from pallint.source.text import SourceError

MAX_PASSES = 20


class FileChange(NamedTuple):
    filename: str
    before: bytes
    after: bytes
    fixes: int = 0


class Plan(NamedTuple):
    changes: list[FileChange]
    refusals: dict[str, str]  # why a file with fixes is left as it is


class Refusal(Exception):
    """A file is better left untouched."""


def plan_fixes(
    project: Project,
    inputs: Sequence[Input],
    outcome: Outcome,
    *,
    unsafe: bool = False,
    runner: Runner | None = None,
) -> Plan:
    """Apply the fixes in `outcome` to `inputs`, check the result, and repeat until it is stable."""
    pending = _fixable(outcome.findings, unsafe)
    changes, refusals = starting_points([i for i in inputs if i.filename in pending], outcome)
    first = pending = {name: pending[name] for name in changes}
    for _ in range(MAX_PASSES):
        edited = []
        for name, findings in pending.items():
            try:
                if (change := apply_fixes(changes[name], findings)) != changes[name]:
                    changes[name] = change
                    edited.append(Input(name, data=change.after))
            except Refusal as refusal:
                refusals[name] = str(refusal)
        checked = check_inputs(project, edited, runner)
        refusals |= _new_failures(outcome, checked)
        pending = _fixable(_still_current(outcome, checked), unsafe)
        if not pending:
            break
    refusals |= dict.fromkeys(pending, f"its fixes did not settle in {MAX_PASSES} passes")
    # What a fix only brings to light is not counted, so that the count is that of `check`.
    counted = (each._replace(fixes=len(first[name])) for name, each in changes.items())
    done = [each for each in counted if each.after != each.before]
    return Plan([change for change in done if change.filename not in refusals], refusals)


def starting_points(
    inputs: Iterable[Input], outcome: Outcome
) -> tuple[dict[str, FileChange], dict[str, str]]:
    """The bytes that `outcome` speaks of, and the files for which they are gone."""
    changes, refusals = {}, {}
    for filename, _, data in inputs:
        if data is None:
            try:
                data = read_bytes(filename)
            except SourceError as error:
                refusals[filename] = error.message
                continue
            if stamp_of(filename) != outcome.reading.stamps[filename]:
                refusals[filename] = "it changed while it was being checked"
                continue
        changes[filename] = FileChange(filename, data, data)
    return changes, refusals


def apply_fixes(change: FileChange, findings: Iterable[Finding]) -> FileChange:
    """One pass: every fix that does not touch an earlier one. Raises Refusal."""
    chosen: dict[Cell, EditSet] = {}
    count = sum(chosen.setdefault(f.place.cell, EditSet()).add(f.fix) for f in findings if f.fix)
    try:
        document = load_document(change.filename, change.after)
        unedited = {cell: document.cells[cell].text for cell in chosen}
        if document.rewritten(unedited) != change.after:
            raise Refusal(f"saving it as {document.source.encoding} would change other bytes")
        texts = {cell: splice(document.cells[cell], each.edits) for cell, each in chosen.items()}
        after = document.rewritten(texts)
        error = _compile_error(load_document(change.filename, after))
    except UnicodeError:
        raise Refusal("the fix cannot be written in the file's encoding") from None
    except SourceError as unreadable:
        raise Refusal(unreadable.message) from None
    # With syntax that is newer than this Python, the next pass leaves the verdict to libcst.
    if error and not _compile_error(document):
        raise Refusal(f"the fixed file would not compile ({error}), which is a bug in pallint")
    return change if after == change.after else FileChange(*change[:2], after, change.fixes + count)


def _compile_error(document: Document) -> str | None:
    """Returns why the text does not compile, which a parse alone may not show."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            for source in document.python_cells.values():
                compile(source.text, "<fixed>", "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error) or type(error).__name__
    return None


def _fixable(findings: Iterable[Finding], unsafe: bool) -> dict[str, list[Finding]]:
    by_file: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.fix and (unsafe or finding.fix.applicability == "safe"):
            by_file.setdefault(finding.place.filename, []).append(finding)
    return by_file


def _still_current(first: Outcome, latest: Outcome) -> Iterator[Finding]:
    """The findings of a later pass, in which each file saw the others as they are on disk."""
    # A suppression may serve a finding that only the first check had: a traced one, say.
    stale_comments = {(f.place.filename, f.message) for f in first.findings if _is_on_comment(f)}
    own = {name: set(result.findings) for name, result in latest.reading.results.items()}
    for finding in latest.findings:
        filename = finding.place.filename
        if filename in own and (
            finding in own[filename] or (filename, finding.message) in stale_comments
        ):
            yield finding


def _is_on_comment(finding: Finding) -> bool:
    return finding.name in ("unused-suppression", "invalid-suppression")


def _new_failures(first: Outcome, latest: Outcome) -> dict[str, str]:
    results = first.reading.results.items()
    known = {(filename, each.name) for filename, result in results for each in result.findings}
    return {
        filename: f"the fixed text could not be checked ({finding.message})"
        for filename, result in latest.reading.results.items()
        for finding in result.findings
        if finding.name in ALWAYS_SELECTED
        and finding.place.filename == filename
        and (filename, finding.name) not in known
    }
