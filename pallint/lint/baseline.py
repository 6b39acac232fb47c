"""The findings that a project has accepted for now, known by their code and not by their line."""

import json
import os
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from pallint.errors import PallintError
from pallint.findings import Finding
from pallint.project.atomic import write_atomically
from pallint.project.project import Project
from pallint.project.selection import ALWAYS_SELECTED
from pallint.source.document import Documents

VERSION = 1
DEFAULT_NAME = "pallint-baseline.json"


class _Key(NamedTuple):
    file: str  # from the baseline's folder
    rule: str
    code: str  # the flagged expression, without white space
    line: str  # the line that it starts on, likewise


def baseline_file(project: Project, chosen: str | None) -> str | None:
    """The baseline in force, if there is one."""
    default = os.path.join(project.root, DEFAULT_NAME)
    is_present = not project.choices.isolated and os.path.isfile(default)
    return chosen or project.settings.baseline or (default if is_present else None)


def without_baseline(
    findings: Sequence[Finding], filename: str, documents: Documents
) -> list[Finding]:
    """Each entry hides one finding: the same line of code if it can, else the same expression."""
    accepted = _load(filename)
    left = []
    for finding in findings:
        key = _key(finding, filename, documents)
        if accepted[key] > 0:
            accepted[key] -= 1
        else:
            left.append((finding, key))
    reformatted = Counter(key[:3] for key in accepted.elements())
    new = []
    for finding, key in left:
        reformatted[key[:3]] -= 1
        if reformatted[key[:3]] < 0:
            new.append(finding)
    return new


def write_baseline(
    findings: Sequence[Finding],
    filename: str,
    documents: Documents,
    checked: Mapping[str, Container[str]],
) -> int:
    """Returns the number of entries.

    `checked` holds the rules that were off for each file. Their entries stay, as do other files'.
    """
    folder = os.path.dirname(os.path.abspath(filename))
    # A file that could not be checked must not look accepted.
    keys = Counter(_key(f, filename, documents) for f in findings if f.name not in ALWAYS_SELECTED)
    for key, count in _load(filename).items() if os.path.exists(filename) else ():
        path = os.path.normpath(os.path.join(folder, key.file))
        if key.rule in checked[path] if path in checked else os.path.exists(path):
            keys[key] = max(keys[key], count)
    entries = [{**key._asdict(), "count": count} for key, count in sorted(keys.items())]
    text = json.dumps({"version": VERSION, "findings": entries}, indent=2) + "\n"
    try:
        os.makedirs(folder, exist_ok=True)
        write_atomically(filename, text.encode())
    except OSError as error:
        raise PallintError(f"cannot write the baseline {filename}: {error.strerror}") from None
    return keys.total()


def _key(finding: Finding, baseline: str, documents: Documents) -> _Key:
    filename, span, cell = finding.place
    path = os.path.relpath(filename, os.path.dirname(os.path.abspath(baseline)))
    source = documents.cell(filename, cell)
    code, line = (source.slice(span), source.line(span.start.row)) if source else ("", "")
    code, line = ("".join(text.split())[:200] for text in (code, line))
    return _Key(path.replace(os.sep, "/"), finding.name, code, line)


def _load(filename: str) -> Counter[_Key]:
    try:
        with open(filename, "rb") as file:
            return _entries(json.load(file))
    except OSError as error:
        cause = f"{error.strerror}; --write-baseline makes one"
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON ({error})"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise PallintError(f"cannot read the baseline {filename}: {cause}")


def _entries(document: Any) -> Counter[_Key]:
    if not isinstance(document, dict) or "version" not in document:
        raise ValueError("it has no `version`, so it is not a pallint baseline")
    if document["version"] != VERSION:
        raise ValueError(f"it has version {document['version']!r}, and pallint reads {VERSION}")
    if not isinstance(document.get("findings"), list):
        raise ValueError("it has no list of `findings`")
    keys: Counter[_Key] = Counter()
    for number, entry in enumerate(document["findings"], 1):
        match entry:
            case {"file": str(), "rule": str(), "code": str(), "line": str(), "count": int(count)}:
                keys[_Key(*(entry[field] for field in _Key._fields))] += min(count, 10_000)
            case _:
                raise ValueError(f"entry {number} needs `file`, `rule`, `code`, `line` and `count`")
    return keys
