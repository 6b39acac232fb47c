"""Tells which files a program must leave alone: those from before the run, apart from caches."""

import os
import stat
import struct
import sys

from ..process.state import STATE

_CACHE_NAMES = {"__pycache__", ".hypothesis"}
_CACHE_TAG = "CACHEDIR.TAG"  # with which pytest and many other tools mark theirs
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800


def kept_file(path: str) -> str | None:
    """The file that a write to `path` would change, if it must be kept."""
    # /dev/stdout may lead to a file. The request's folder is pallint's own.
    if path.startswith(("/dev/", "/proc/", os.path.join(STATE.request.folder, ""))):
        return None
    status = os.stat(real := os.path.realpath(path))
    is_free = status.st_nlink == 1 and _is_free(path) and _is_free(real)
    return real if stat.S_ISREG(status.st_mode) and not is_free and _is_old(real) else None


def kept_entry(path: str) -> str | None:
    """What must be kept, of the file, link or whole folder that has this name."""
    folder, name = os.path.split(path)
    real = os.path.normpath(os.path.join(os.path.realpath(folder), name))
    if _is_old(real) and not (_is_free(path) and _is_free(real)):
        return real
    names = os.listdir(real) if stat.S_ISDIR(os.lstat(real).st_mode) else []
    return next(filter(None, (kept_entry(os.path.join(path, name)) for name in names)), None)


def _is_free(path: str) -> bool:
    """Returns whether it may change. The nearest project, cache or scratch folder decides."""
    request = STATE.request
    jax_options = getattr(sys.modules.get("jax"), "config", None)
    chosen = sys.pycache_prefix, getattr(jax_options, "jax_compilation_cache_dir", None)
    free = {*request.scratch_folders, *(os.path.realpath(each) for each in chosen if each)}
    path, below = os.path.normpath(path), None
    while path != below and path not in request.project_folders:
        is_cache = os.path.basename(path) in _CACHE_NAMES
        if is_cache or path in free or os.path.exists(os.path.join(path, _CACHE_TAG)):
            return True
        path, below = os.path.dirname(path), path
    return False


def _is_old(path: str) -> bool:
    status = os.lstat(path)
    if status.st_ctime <= STATE.request.started:
        return True
    # Another process, such as a real training run, may have written to it since.
    born = _linux_birth(path) if sys.platform == "linux" else getattr(status, "st_birthtime", 0)
    return 0 < born <= STATE.request.started


def _linux_birth(path: str) -> float:
    """The time of creation, which `os.stat` leaves out. 0 if the system does not record it."""
    import ctypes

    found = ctypes.create_string_buffer(256)
    if statx := getattr(ctypes.CDLL(None), "statx", None):
        statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, found)
    mask, seconds, nanoseconds = struct.unpack_from("I76xqI", found)
    return float(seconds + nanoseconds / 1e9) if mask & _STATX_BTIME else 0
