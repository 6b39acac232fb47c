"""A file's text, and the way back to its exact bytes."""

import re
import tokenize
from bisect import bisect_right
from collections.abc import Mapping
from functools import cached_property

from pallint.findings import FILE_START, Place, Position, Span

# Python ends a line at these alone; str.splitlines also breaks at form feeds and U+2028.
LINE_END = re.compile(r"\r\n|\r|\n")


class SourceError(Exception):
    """One file cannot be read as Python. It becomes a finding of the rule `rule`."""

    def __init__(self, message: str, span: Span = FILE_START, rule: str = "syntax-error") -> None:
        super().__init__(message, span, rule)
        self.message, self.span, self.rule = message, span, rule


class Source:
    """Decoded text without its BOM, with the line ends that it was saved with."""

    def __init__(self, filename: str, text: str, encoding: str = "utf-8") -> None:
        self.filename, self.text, self.encoding = filename, text, encoding
        self.unsaved: Mapping[str, bytes] = {}  # the files that its imports find off the disk

    @classmethod
    def from_bytes(cls, filename: str, data: bytes) -> "Source":
        """Decode as Python does: a BOM, else a coding comment, else UTF-8."""
        encoding = encoding_of(data)
        try:
            return cls(filename, data.decode(encoding), encoding)
        except UnicodeDecodeError as error:
            before = cls(filename, error.object[: error.start].decode(encoding, "replace"))
            at = before.position(len(before.text))
            byte, name = error.object[error.start], encoding.removesuffix("-sig")
            message = f"byte 0x{byte:02x} is not valid {name}; save the file as UTF-8"
            raise SourceError(message, Span(at, at)) from None
        except (LookupError, UnicodeError):
            raise SourceError(f"{encoding} is not an encoding of text") from None

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    @cached_property
    def newline(self) -> str:
        """The line end for new lines."""
        match = LINE_END.search(self.text)
        return match[0] if match else "\n"

    def line(self, row: int) -> str:
        """A line without its end; empty past the last one."""
        bounds = self.line_starts[row - 1 : row + 1]
        if not bounds:
            return ""
        return self.text[bounds[0] : bounds[1] if len(bounds) > 1 else None].rstrip("\r\n")

    def offset(self, position: Position) -> int:
        if position.row > len(self.line_starts):
            return len(self.text)
        return self.line_starts[position.row - 1] + position.column - 1

    def position(self, offset: int) -> Position:
        row = bisect_right(self.line_starts, offset)
        return Position(row, offset - self.line_starts[row - 1] + 1)

    def slice(self, span: Span) -> str:
        return self.text[self.offset(span.start) : self.offset(span.end)]

    def place(self, span: Span) -> Place:
        return Place(self.filename, span)


def encoding_of(data: bytes) -> str:
    try:
        return tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]
    except (SyntaxError, UnicodeError) as error:
        raise SourceError(f"{error}; save the file as UTF-8") from None
