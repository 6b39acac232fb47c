"""A unified diff of a file's exact bytes, in the form that `git apply` takes."""

import difflib
import io
import os
from collections.abc import Sequence

from pallint.fix.fixer import FileChange
from pallint.project.project import Project


def patch_folder(project: Project, changes: Sequence[FileChange]) -> str:
    """Where the patch applies: the working folder, unless a path would have to leave it."""
    folders = [os.path.dirname(os.path.realpath(change.filename)) for change in changes]
    here = os.path.realpath(project.folder)
    if os.path.commonpath([here, *folders]) == here:
        return here
    return project.root_of(os.path.commonpath(folders))


def unified_diff(change: FileChange, folder: str) -> bytes:
    # git does not patch through a link.
    name = os.path.relpath(os.path.realpath(change.filename), folder)
    path = os.fsencode(name.replace(os.sep, "/"))
    # To git only LF ends a line: a CR is part of the line's text.
    before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
    names = _quoted(b"a/" + path), _quoted(b"b/" + path)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, *names)
    )


def _quoted(name: bytes) -> bytes:
    special = {byte for byte in name if byte < 32 or byte > 126 or byte in b'"\\'}
    if special:
        return b'"%s"' % b"".join(b"\\%03o" % b if b in special else bytes([b]) for b in name)
    return name + b"\t" if b" " in name else name
