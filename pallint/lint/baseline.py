"""The findings that a project has accepted for now, known by their code and not by their line."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from pallint.errors import PallintError
from pallint.findings import Finding, Place
from pallint.project.atomic import write_atomically
from pallint.project.project import Project
from pallint.project.selection import ALWAYS_SELECTED, Selection
from pallint.source.document import Documents

VERSION = 1
DEFAULT_NAME = "pallint-baseline.json"
# The same line and expression, then a line that was reformatted, then another part of the line.
_LIKENESSES = (("code", "line"), ("code",), ("line",))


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
    """Each entry hides one finding, the one that is most like it."""
    accepted = _load(filename)
    left = dict(enumerate(findings))
    for keys_of, fields in product((_own_keys, _former_keys), _LIKENESSES):
        likeness = attrgetter("file", "rule", *fields)
        alike = defaultdict(list)
        for entry in accepted.elements():
            alike[likeness(entry)].append(entry)
        for index, finding in list(left.items()):
            keys = keys_of(finding, filename, documents)
            if entries := next(filter(None, (alike[likeness(key)] for key in keys)), None):
                accepted[entries.pop()] -= 1
                del left[index]
    return list(left.values())


def _own_keys(finding: Finding, baseline: str, documents: Documents) -> Iterator[_Key]:
    yield _key(finding.name, finding.place, baseline, documents)


def _former_keys(finding: Finding, baseline: str, documents: Documents) -> Iterator[_Key]:
    """An earlier release may have used another name, or put another end of the mistake first."""
    for place in (finding.place, *(note.place for note in finding.related)):
        yield from (_key(name, place, baseline, documents) for name in finding.names)


def write_baseline(
    findings: Sequence[Finding],
    filename: str,
    documents: Documents,
    checked: Mapping[str, Selection],
) -> int:
    """Returns the number of entries.

    The entries of rules that were off stay, as do those of files that were not `checked`.
    """
    folder = os.path.dirname(os.path.abspath(filename))
    # A file that could not be checked must not look accepted.
    accepted = (finding for finding in findings if finding.name not in ALWAYS_SELECTED)
    keys = Counter(_key(each.name, each.place, filename, documents) for each in accepted)
    for key, count in _load(filename).items() if os.path.exists(filename) else ():
        path = os.path.normpath(os.path.join(folder, key.file))
        if not checked[path].is_on(key.rule) if path in checked else os.path.exists(path):
            keys[key] = max(keys[key], count)
    entries = [{**key._asdict(), "count": count} for key, count in sorted(keys.items())]
    text = json.dumps({"version": VERSION, "findings": entries}, indent=2) + "\n"
    try:
        os.makedirs(folder, exist_ok=True)
        write_atomically(filename, text.encode())
    except OSError as error:
        raise PallintError(f"cannot write the baseline {filename}: {error.strerror}") from None
    return keys.total()


def _key(name: str, place: Place, baseline: str, documents: Documents) -> _Key:
    filename, span, cell = place
    path = os.path.relpath(filename, os.path.dirname(os.path.abspath(baseline)))
    source = documents.cell(filename, cell)
    code, line = (source.slice(span), source.line(span.start.row)) if source else ("", "")
    code, line = ("".join(text.split())[:200] for text in (code, line))
    return _Key(path.replace(os.sep, "/"), name, code, line)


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
