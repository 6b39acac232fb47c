"""Puts planned changes on disk. A file is either wholly changed or untouched."""

import os
import stat

from pallint.fix.fixer import FileChange, Plan, Refusal
from pallint.project.atomic import write_atomically


def write_changes(plan: Plan) -> Plan:
    """The part of `plan` that was written, with a refusal for each of the rest."""
    written, refusals = [], dict(plan.refusals)
    for change in plan.changes:
        try:
            _write(change)
        except Refusal as refusal:
            refusals[change.filename] = str(refusal)
        except OSError as error:
            refusals[change.filename] = error.strerror or str(error)
        else:
            written.append(change)
    return Plan(written, refusals)


def _write(change: FileChange) -> None:
    with open(change.filename, "rb") as file:
        current, status = file.read(), os.fstat(file.fileno())
    if current == change.after:  # through another link, or by another run
        return
    if current != change.before:
        raise Refusal("it changed after it was read")
    # Renaming over a read-only file would succeed, against the wish of its owner.
    is_writable = status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    if not is_writable or not os.access(change.filename, os.W_OK):
        raise Refusal("it is read-only")
    # A rename would part it from the others, and they may lie in a package manager's cache.
    if status.st_nlink > 1:
        raise Refusal("it has another hard link, which would keep the old text")
    write_atomically(change.filename, change.after)
