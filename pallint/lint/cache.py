"""Remembers each file's result until the file, what it leaned on, or pallint itself changes."""

import contextlib
import importlib.util
import io
import os
import pickle
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar, cast

import pallint
from pallint import findings
from pallint.catalog import RULES_FOLDER
from pallint.lint.jobs import FileJob, FileResult
from pallint.lint.suppressions import Selector, Suppression
from pallint.project.atomic import write_atomically
from pallint.project.discovery import Input
from pallint.project.project import Project
from pallint.project.stamps import Stamp, is_settled, stamp_of

T = TypeVar("T")
_MARKERS = {
    ".gitignore": b"*\n",
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n",
}


class CacheEntry(NamedTuple):
    value: Any
    stamps: dict[str, Stamp]  # of the files that it rests on
    settings: str = ""


Entries = dict[tuple[str, str], CacheEntry]  # by the question and the file
_IN_MEMORY: Entries = {}  # without a folder, so that an editor does not scan at every keystroke


class _Unpickler(pickle.Unpickler):
    """Builds our own records and nothing else: a cache can arrive in somebody's repository."""

    def find_class(self, module: str, name: str) -> Any:
        records = (CacheEntry, FileResult, Selector, Suppression, findings.Finding, findings.Place)
        parts = (findings.Span, findings.Position, findings.Related, findings.Fix, findings.Edit)
        return {(kind.__module__, kind.__name__): kind for kind in (*records, *parts)}[module, name]


class Cache:
    """A cache that cannot be read is empty, and one that cannot be written is not kept."""

    def __init__(self, project: Project) -> None:
        self._project, self._folder = project, project.cache_folder
        self._opened_ns = time.time_ns()
        self.stamp_of = cache(stamp_of)
        self._is_changed = False

    def scan(self, question: Callable[[Input], T], each: Input) -> T:
        """The answer to a question about one file's text."""
        if each.data is not None:
            return question(each)
        key = question.__name__, each.filename
        if entry := self._get(key):
            return cast(T, entry.value)
        stamps = {each.filename: self.stamp_of(each.filename)}
        answer = question(each)
        self._put(key, CacheEntry(answer, stamps))
        return answer

    def result_of(self, job: FileJob) -> FileResult | None:
        entry = self._get(("result", job.filename)) if job.data is None else None
        if entry and entry.settings == self._settings_of(job) and _is_on_disk(job, entry.value):
            return cast(FileResult, entry.value)
        return None

    def keep(self, job: FileJob, result: FileResult) -> None:
        if result.is_repeatable and _is_on_disk(job, result):
            stamps = {name: self.stamp_of(name) for name in (job.filename, *result.dependencies)}
            self._put(("result", job.filename), CacheEntry(result, stamps, self._settings_of(job)))

    def _settings_of(self, job: FileJob) -> str:
        target, selection, jax = job.settings
        imports = self._project.folders.import_path(os.path.dirname(job.filename))
        return f"{target} {jax.is_chosen} {selection} {imports}"

    def _get(self, key: tuple[str, str]) -> CacheEntry | None:
        entry = self._entries.get(key)
        for filename, stamp in entry.stamps.items() if entry else ():
            if self.stamp_of(filename) != stamp:
                return None
        return entry

    def _put(self, key: tuple[str, str], entry: CacheEntry) -> None:
        if all(is_settled(stamp, self._opened_ns) for stamp in entry.stamps.values()):
            self._entries[key] = entry
            self._is_changed = True

    def save(self) -> None:
        if not self._folder or not self._is_changed:
            return
        kept = {key: entry for key, entry in self._entries.items() if self.stamp_of(key[1])}
        payload = pickle.dumps(kept)
        with contextlib.suppress(OSError):
            if not os.path.isdir(self._folder):
                os.makedirs(self._folder, exist_ok=True)
                for name, content in _MARKERS.items():
                    write_atomically(os.path.join(self._folder, name), content, durable=False)
            path = _results_file(self._folder)
            if not os.path.islink(path):
                write_atomically(path, _seal(payload) + payload, durable=False)

    @cached_property
    def _entries(self) -> Entries:
        if not self._folder:
            return _IN_MEMORY
        path = _results_file(self._folder)
        with contextlib.suppress(Exception):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    seal, payload = file.readline(), file.read()
                if seal == _seal(payload):
                    return dict(_Unpickler(io.BytesIO(payload)).load())
        return {}


def _is_on_disk(job: FileJob, result: FileResult) -> bool:
    """Whether a result owes nothing to unsaved text."""
    return job.data is None and job.unsaved.keys().isdisjoint(result.dependencies)


def _results_file(folder: str) -> str:
    """Returns this installation's file name, so that a hook and an editor do not collide."""
    return os.path.join(folder, f"results-{zlib.crc32(os.fsencode(sys.prefix)):08x}")


def _seal(payload: bytes) -> bytes:
    return f"{pallint.__version__} {_fingerprint():08x} {zlib.crc32(payload):08x}\n".encode()


@cache
def _fingerprint() -> int:
    """Changes with pallint's code and rules, with libcst and with Python."""
    libcst = importlib.util.find_spec("libcst")
    files = [*_files_under(os.path.dirname(pallint.__file__)), *_files_under(str(RULES_FOLDER))]
    stamps = map(stamp_of, [*sorted(files), (libcst and libcst.origin) or ""])
    return zlib.crc32(repr([sys.version, *stamps]).encode())


def _files_under(top: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        yield from (os.path.join(folder, name) for name in names)
