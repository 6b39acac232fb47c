"""The findings that a project has accepted for now, known by their code and not by their line."""

import json
import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from pallint.catalog.rules import rule
from pallint.errors import PallintError
from pallint.findings import Finding, Place
from pallint.lint.deeper import Depth
from pallint.lint.outcome import Outcome
from pallint.project.atomic import write_atomically
from pallint.project.project import Project
from pallint.project.selection import ALWAYS_SELECTED, rules_matching
from pallint.source.folders import workspace
from pallint.source.loading import Documents
from pallint.source.validity import python_accepts

VERSION = 1
DEFAULT_NAME = "pallint-baseline.json"
# The same line and expression, then a line that was reformatted, then another part of the line.
_LIKENESSES = (("code", "line"), ("code",), ("line",))


class _Key(NamedTuple):
    file: str  # from the baseline's folder
    rule: str
    code: str  # the flagged expression, without white space
    line: str  # the line that it starts on, likewise


class _Entry(NamedTuple):
    key: _Key
    found_by: tuple[str, ...]  # the runs that made the finding; none if an old release wrote it


def baseline_file(project: Project, chosen: str | None) -> str | None:
    """The baseline in force, if there is one: the project's own, else its repository's."""
    folders = [] if project.choices.isolated else workspace(project.root)
    present = filter(os.path.isfile, (os.path.join(each, DEFAULT_NAME) for each in folders))
    return chosen or project.settings.baseline or next(present, None)


def without_baseline(
    findings: Sequence[Finding], filename: str, documents: Documents
) -> list[Finding]:
    hidden = _pairs(findings, _load(filename), filename, documents)
    return [finding for index, finding in enumerate(findings) if index not in hidden]


def _pairs(
    findings: Sequence[Finding], entries: Counter[_Entry], filename: str, documents: Documents
) -> dict[int, _Entry]:
    """The entries by the index of what they hide: each one finding, the one most like it."""
    left, pairs = entries.copy(), {}
    for keys_of, fields in product((_own_keys, _former_keys), _LIKENESSES):
        likeness = attrgetter("file", "rule", *fields)
        alike = defaultdict(list)
        for entry in left.elements():
            alike[likeness(entry.key)].append(entry)
        for index, finding in enumerate(findings):
            keys = () if index in pairs else keys_of(finding, filename, documents)
            if found := next(filter(None, (alike[likeness(key)] for key in keys)), None):
                pairs[index] = found.pop()
                left[pairs[index]] -= 1
    return pairs


def _own_keys(finding: Finding, baseline: str, documents: Documents) -> Iterator[_Key]:
    yield _key(finding.name, finding.place, baseline, documents)


def _former_keys(finding: Finding, baseline: str, documents: Documents) -> Iterator[_Key]:
    """An earlier release may have used another name, or put another end of the mistake first."""
    yield from (_key(name, place, baseline, documents) for name, place in finding.replaces)
    for place in finding.places:
        yield from (_key(name, place, baseline, documents) for name in finding.names)


def run_name(command: str, project: Project, depth: Depth, arguments: Sequence[object] = ()) -> str:
    """What tells one way to check from another. Arguments may be private, so they are hashed."""
    layer = project.choices.layer
    words = [command, *(f"--{flag}" for flag in ("compile", "simulate") if getattr(depth, flag))]
    words += ["--show-cpu"] * depth.show_cpu
    words += ["--no-simulate"] if depth.simulate is False else []
    words += [f"--chip {name}" for name in sorted(layer.chip)]
    words += [f"--target {layer.target}"] if layer.target else []
    details = [*arguments, *depth.entries, depth.devices, depth.variants, layer.jax_version]
    if any(details):
        words.append(f"#{zlib.crc32(json.dumps(details).encode()):08x}")
    return " ".join(words)


def write_baseline(
    project: Project, chosen: str | None, run: str, outcome: Outcome, documents: Documents
) -> tuple[str, int]:
    """The file that now holds the findings of `run` beside those of others, and how many."""
    filename = baseline_file(project, chosen) or os.path.join(project.root, DEFAULT_NAME)
    folder = os.path.dirname(os.path.abspath(filename))
    old = _load(filename) if os.path.exists(filename) else Counter()
    # A file that could not be checked must not look accepted.
    findings = [each for each in outcome.findings if each.name not in ALWAYS_SELECTED]
    pairs = _pairs(findings, old, filename, documents)
    entries: Counter[_Entry] = Counter()
    for index, finding in enumerate(findings):
        runs = {run, *(pairs[index].found_by if index in pairs else ())}
        entries[
            _Entry(_key(finding.name, finding.place, filename, documents), (*sorted(runs),))
        ] += 1
    unseen = old - Counter(pairs.values())
    entries.update(_still_open(unseen.elements(), folder, project, run, outcome, documents))
    listed = [
        {**key._asdict(), "count": count, "found_by": found_by}
        for (key, found_by), count in sorted(entries.items())
    ]
    text = json.dumps({"version": VERSION, "findings": listed}, indent=2) + "\n"
    try:
        os.makedirs(folder, exist_ok=True)
        write_atomically(filename, text.encode())
    except OSError as error:
        raise PallintError(f"cannot write the baseline {filename}: {error.strerror}") from None
    return filename, entries.total()


def _still_open(
    entries: Iterable[_Entry],
    folder: str,
    project: Project,
    run: str,
    outcome: Outcome,
    documents: Documents,
) -> Iterator[_Entry]:
    """Those of the entries that `run` did not find, but has not shown to be mended either."""
    results, traced = outcome.reading.results, outcome.traced_in_full
    every = [*outcome.findings, *(each for result in results.values() for each in result.findings)]
    failed = {each.place.filename for each in every if each.name in ALWAYS_SELECTED}
    seen = {*outcome.reading.stamps, *results, *(traced or ())} - failed
    # A file that failed may be the very one that reveals a mistake in another.
    settled = () if failed else seen if traced is None else traced
    text_of = cache(lambda path: _squeezed_text(documents, path))
    for entry in entries:
        key, path = entry.key, os.path.normpath(os.path.join(folder, entry.key.file))
        if path not in seen or not project.for_file(path).selection.is_on(key.rule):
            yield from [entry] if path in seen or os.path.exists(path) else []
        elif (text := text_of(path)) is None:
            yield entry
        elif key.code not in text and key.line not in text:
            continue
        elif path not in settled:
            yield entry
        elif others := tuple(each for each in entry.found_by if each != run):
            yield _Entry(key, others)
        elif not entry.found_by and _may_be_traced(key.rule):
            yield entry


def _may_be_traced(name: str) -> bool:
    return any(rule(each).evidence != ("static",) for each in rules_matching(name))


def _squeezed_text(documents: Documents, filename: str) -> str | None:
    """None if it does not parse. Reading skips such a file in silence if it shows no Pallas."""
    document = documents.get(filename)
    if document is None or not python_accepts(document.source.text):
        return None
    return "".join(word for cell in document.cells.values() for word in cell.text.split())


def _key(name: str, place: Place, baseline: str, documents: Documents) -> _Key:
    filename, span, cell = place
    path = os.path.relpath(filename, os.path.dirname(os.path.abspath(baseline)))
    source = documents.cell(filename, cell)
    code, line = (source.slice(span), source.line(span.start.row)) if source else ("", "")
    code, line = ("".join(text.split())[:200] for text in (code, line))
    return _Key(path.replace(os.sep, "/"), name, code, line)


def _load(filename: str) -> Counter[_Entry]:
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


def _entries(document: Any) -> Counter[_Entry]:
    if not isinstance(document, dict) or "version" not in document:
        raise ValueError("it has no `version`, so it is not a pallint baseline")
    if document["version"] != VERSION:
        raise ValueError(f"it has version {document['version']!r}, and pallint reads {VERSION}")
    if not isinstance(document.get("findings"), list):
        raise ValueError("it has no list of `findings`")
    entries: Counter[_Entry] = Counter()
    for number, entry in enumerate(document["findings"], 1):
        match entry:
            case {"file": str(), "rule": str(), "code": str(), "line": str(), "count": int(count)}:
                if not isinstance(runs := entry.get("found_by", []), list):
                    raise ValueError(f"`found_by` of entry {number} is not a list")
                key = _Key(*(entry[field] for field in _Key._fields))
                entries[_Entry(key, tuple(map(str, runs)))] += min(count, 10_000)
            case _:
                raise ValueError(f"entry {number} needs `file`, `rule`, `code`, `line` and `count`")
    return entries
