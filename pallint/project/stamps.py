"""Tells whether a file has changed, without reading it."""

import os

# Size, modification time, status-change time and inode; empty for a file that is not there.
# No tool can set the status-change time back, so an edit that restores the other two still shows.
Stamp = tuple[int, ...]


def stamp_of(filename: str) -> Stamp:
    try:
        status = os.stat(filename)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def is_settled(stamp: Stamp, moment_ns: int) -> bool:
    """Whether any write after `moment_ns` is sure to give another stamp."""
    if not stamp:
        return True
    changed = stamp[2]
    tick = 2 * 10**9 if changed % 10**7 == 0 else 2 * 10**7  # some file systems count in seconds
    return changed + tick < moment_ns
