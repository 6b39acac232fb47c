"""Remembers each file's result until the file, what it leaned on, or pallint itself changes."""

import contextlib
import importlib.util
import io
import os
import pickle
import sys
import time
import zlib
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import pallint
from pallint import findings
from pallint.catalog import RULES_FOLDER
from pallint.lint.jobs import FileResult
from pallint.lint.suppressions import Selector, Suppression
from pallint.project.atomic import write_atomically
from pallint.project.stamps import Stamp, is_settled, stamp_of

_MARKERS = {
    ".gitignore": b"*\n",
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n",
}


class Entry(NamedTuple):
    stamp: Stamp
    key: str = ""  # the settings that the result holds for
    result: FileResult | None = None  # None for a file that does not use Pallas
    dependency_stamps: tuple[Stamp, ...] = ()


class _Unpickler(pickle.Unpickler):
    """Builds our own records and nothing else: a cache can arrive in somebody's repository."""

    def find_class(self, module: str, name: str) -> Any:
        records = (Entry, FileResult, Selector, Suppression, findings.Finding, findings.Place)
        parts = (findings.Span, findings.Position, findings.Related, findings.Fix, findings.Edit)
        return {(kind.__module__, kind.__name__): kind for kind in (*records, *parts)}[module, name]


class Cache:
    """A cache that cannot be read is empty, and one that cannot be written is not kept."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._opened_ns = time.time_ns()
        self._stamp_of = cache(stamp_of)
        self._entries = self._load(folder) if folder else {}
        self._seen: set[str] = set()
        self._is_changed = False

    def get(self, filename: str, stamp: Stamp) -> Entry | None:
        self._seen.add(filename)
        entry = self._entries.get(filename)
        if entry is None or entry.stamp != stamp:
            return None
        leaned_on = entry.result.dependencies if entry.result else ()
        return entry if tuple(map(self._stamp_of, leaned_on)) == entry.dependency_stamps else None

    def put(
        self, filename: str, stamp: Stamp, key: str = "", result: FileResult | None = None
    ) -> None:
        if not self._folder or (result and not result.is_repeatable):
            return
        stamps = tuple(map(self._stamp_of, result.dependencies if result else ()))
        if all(is_settled(each, self._opened_ns) for each in (stamp, *stamps)):
            self._entries[filename] = Entry(stamp, key, result, stamps)
            self._is_changed = True

    def save(self) -> None:
        if not self._folder or not self._is_changed:
            return
        kept = {
            name: entry
            for name, entry in self._entries.items()
            if name in self._seen or os.path.exists(name)
        }
        payload = pickle.dumps(kept)
        with contextlib.suppress(OSError):
            if not os.path.isdir(self._folder):
                os.makedirs(self._folder, exist_ok=True)
                for name, content in _MARKERS.items():
                    write_atomically(os.path.join(self._folder, name), content, durable=False)
            path = _results_file(self._folder)
            if not os.path.islink(path):
                write_atomically(path, _seal(payload) + payload, durable=False)

    @staticmethod
    def _load(folder: str) -> dict[str, Entry]:
        path = _results_file(folder)
        with contextlib.suppress(Exception):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    seal, payload = file.readline(), file.read()
                if seal == _seal(payload):
                    return dict(_Unpickler(io.BytesIO(payload)).load())
        return {}


def _results_file(folder: str) -> str:
    """One for each installation, so that a hook and an editor do not evict each other."""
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
