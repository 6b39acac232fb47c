"""Stops a program before it changes a file that it found: what it has computed may be worthless."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..compat.frames import module_of, starts_a_pool_worker
from ..process import frames
from ..process.state import STATE
from ..protocol import WRITE_CAUSE, Failure
from .kept_files import kept_entry, kept_file

__tracebackhide__ = True  # pytest shows the user's line last

_Harms = Iterator[tuple[str, str | None]]  # a verb, and the kept file that it would befall
_Path = str | bytes | os.PathLike[str] | int
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_CREATING = os.O_CREAT | os.O_EXCL
# What runs the tests renews its own reports and data.
_REPORTERS = (
    *(f"_pytest.{name}." for name in ("helpconfig", "junitxml", "logging", "tmpdir")),
    "coverage.",
    "pallint.project.",
)
_named_in_options: set[str] = set()


class WriteRefused(BaseException):
    """No `except Exception` catches it."""


class _RefusedInPool(Exception):
    """A pool waits for ever if one of its tasks ends in anything but an `Exception`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SystemExit, self.args


class _Opening(threading.local):
    folder: int | None = None  # the `dir_fd` of a running `os.open`, which its event leaves out


_OPENING = _Opening()


def install() -> None:
    if STATE.request.allows_writes:
        return
    plain_open = os.open

    def open_in(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        _OPENING.folder = dir_fd
        try:
            return plain_open(path, flags, mode, dir_fd=dir_fd)
        finally:
            _OPENING.folder = None

    os.open = functools.partial(open_in)  # like the original, it does not bind as a method
    if plain_open in os.supports_dir_fd:
        os.supports_dir_fd.add(os.open)
    sys.addaudithook(_audit)


def free_reports(option_values: Iterable[object]) -> None:
    """Let pytest's plugins, but no test, write the files that its options name."""
    paths = (each for each in option_values if isinstance(each, str | os.PathLike))
    _named_in_options.update(os.path.realpath(each) for each in paths)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    try:
        harm = next(((verb, path) for verb, path in _EVENTS[event](*arguments) if path), None)
    except (OSError, TypeError, ValueError):  # no such file: the call fails or makes one
        return
    if harm and not _is_report(harm[1]):
        _refuse(*harm)


def _is_report(path: str) -> bool:
    for frame in frames.stack():
        if f"{module_of(frame)}.".startswith(_REPORTERS):
            return True
        # The runner is what collects and runs the tests.
        if module_of(frame) == "_pytest.runner" or frames.is_user_file(frame.f_code.co_filename):
            return False
        if module_of(frame) == "_pytest.config":
            return path in _named_in_options
    return False


def _refuse(verb: str, path: str) -> None:
    text = f"the code was stopped before it could {verb} {path}, which is older than this run"
    text += f"; `{STATE.option('allow-writes')}` permits that"
    attempt = STATE.attempt.id if STATE.attempt else None
    trail = frames.user_stack()
    with contextlib.suppress(FileNotFoundError):  # pytest's session is over
        STATE.emit(
            Failure("program", text, trail, attempt=attempt, rule="trace-failed", cause=WRITE_CAUSE)
        )
    pool = [frame for frame in frames.stack() if module_of(frame) == "multiprocessing.pool"]
    if any(map(starts_a_pool_worker, pool)):
        _interrupt_the_parent()  # the pool would start another worker, and its initializer again
    if pool:
        raise _RefusedInPool(text)
    # The end of another thread would not stop the program, which may wait for it.
    is_main = threading.current_thread() is threading.main_thread()
    raise (WriteRefused if is_main else PermissionError)(text)


def _interrupt_the_parent() -> None:
    import multiprocessing

    parent = multiprocessing.parent_process()
    os.kill(parent.pid if parent and parent.pid else os.getpid(), signal.SIGINT)


def _located(path: _Path, folder: int | None = None) -> str:
    """An absolute path. The system resolves its links, so `..` stays in it."""
    if isinstance(path, int):
        return _path_of(path)
    name = os.fsdecode(path).rstrip(os.sep)
    if os.path.isabs(name):
        return name
    return os.path.join(os.getcwd() if folder is None or folder < 0 else _path_of(folder), name)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _open(path: _Path, _mode: str | None, flags: int) -> _Harms:
    if flags & _WRITING and flags & _CREATING != _CREATING and not isinstance(path, int):
        verb = "overwrite" if flags & os.O_TRUNC else "write to"
        yield (
            "append to" if flags & os.O_APPEND else verb,
            kept_file(_located(path, _OPENING.folder)),
        )


def _truncate(path: _Path, _length: int) -> _Harms:
    if not isinstance(path, int):
        yield "truncate", kept_file(_located(path))


def _remove(path: _Path, folder: int | None, verb: str = "delete") -> _Harms:
    located = _located(path, folder)
    # The system refuses this for a folder that holds anything, and `os.removedirs` counts on it.
    if os.path.islink(located) or not (os.path.isdir(located) and os.listdir(located)):
        yield verb, kept_entry(located)


def _remove_tree(path: _Path, folder: int | None = None) -> _Harms:
    yield "delete", kept_entry(_located(path, folder))


def _rename(source: _Path, target: _Path, source_folder: int, target_folder: int) -> _Harms:
    yield "move", kept_entry(_located(source, source_folder))
    yield from _remove(target, target_folder, "replace")


def _touch(path: _Path, *others: Any) -> _Harms:
    """Yields a change of mode, owner or times, after which a file might count as new."""
    yield "change", kept_file(_located(path, others[-1]))


def _link(source: _Path, _target: _Path, source_folder: int, _target_folder: int) -> _Harms:
    yield "link to", kept_file(_located(source, source_folder))


def _connect(database: str | bytes | os.PathLike[str]) -> _Harms:
    """Yields the file that SQLite opens itself, unless the URI says that it only reads."""
    from urllib.parse import parse_qsl, unquote, urlsplit

    if (name := os.fsdecode(database)).startswith("file:"):
        uri = urlsplit(name)
        if {("mode", "ro"), ("mode", "memory"), ("immutable", "1")} & {*parse_qsl(uri.query)}:
            return
        name = unquote(uri.path)
    yield "open, without `mode=ro`, the database", kept_file(_located(name))


_EVENTS: dict[str, Callable[..., _Harms]] = {
    "open": _open,
    "os.truncate": _truncate,
    "os.remove": _remove,
    "os.rmdir": _remove,
    "shutil.rmtree": _remove_tree,
    "os.rename": _rename,
    "os.chmod": _touch,
    "os.chown": _touch,
    "os.utime": _touch,
    "os.link": _link,
    "sqlite3.connect": _connect,
}
