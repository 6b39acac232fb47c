"""Writes a file wholly or not at all."""

import contextlib
import os
import stat


def write_atomically(filename: str, data: bytes, *, durable: bool = True) -> None:
    """Replace the file, or the target of the link, keeping its mode and owner. Raises OSError."""
    target = os.path.realpath(filename)
    temporary = os.path.join(os.path.dirname(target), f".pallint-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            _copy_access(target, temporary)
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        raise


def _copy_access(original: str, copy: str) -> None:
    try:
        status = os.stat(original)
    except FileNotFoundError:
        return
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(copy, status.st_uid, status.st_gid)
    os.chmod(copy, stat.S_IMODE(status.st_mode))
