"""A unified diff of a file's exact bytes, in the form that `git apply` takes."""

import difflib
import io
import os

from pallint.fix.fixer import Change


def unified_diff(change: Change) -> bytes:
    path = os.fsencode(_patch_path(change.filename).replace(os.sep, "/"))
    # To git only LF ends a line: a CR is part of the line's text.
    before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
    names = _quoted(b"a/" + path), _quoted(b"b/" + path)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, *names)
    )


def _patch_path(filename: str) -> str:
    """From the working folder, and to the target of a link: git does not patch through links."""
    try:
        return os.path.relpath(os.path.realpath(filename))
    except ValueError:  # on another drive
        return filename


def _quoted(name: bytes) -> bytes:
    special = {byte for byte in name if byte < 32 or byte > 126 or byte in b'"\\'}
    if special:
        return b'"%s"' % b"".join(b"\\%03o" % b if b in special else bytes([b]) for b in name)
    return name + b"\t" if b" " in name else name
