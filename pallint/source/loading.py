"""Loads a script or a notebook, from the disk or from an editor's bytes."""

from collections.abc import Mapping

from pallint.source.document import Cell, Document
from pallint.source.limits import require_size, size_limit
from pallint.source.text import Source, SourceError, encoding_of


def read_bytes(filename: str) -> bytes:
    """Returns the file's bytes, up to just past the size limit. Raises SourceError."""
    try:
        with open(filename, "rb") as file:
            # Asking for the whole limit at once would allocate it for every small file.
            data = file.read(2**17)
            return data + file.read(size_limit(filename)) if len(data) == 2**17 else data
    except OSError as error:
        raise SourceError(f"the file cannot be read: {error.strerror}") from None


def encode_text(text: str) -> bytes:
    """Bytes that decode to `text` again, whatever its coding comment says."""
    data = text.encode(errors="replace")
    try:
        encoding = encoding_of(data)
    except SourceError:
        return data
    return data if encoding.startswith("utf-8") else text.encode(encoding, "replace")


def load_document(filename: str, data: bytes | None = None) -> Document:
    """Returns the document in `data`, or else on the disk. Raises SourceError."""
    if data is None:
        data = read_bytes(filename)
    require_size(len(data), size_limit(filename))
    if filename.endswith(".ipynb"):
        from pallint.source.notebook import Notebook  # most runs need none

        return Notebook(filename, data)
    return Document(Source.from_bytes(filename, data))


class Documents:
    """The files that findings point into, each loaded once."""

    def __init__(self, unsaved: Mapping[str, bytes] | None = None) -> None:
        self._unsaved = unsaved or {}
        self._loaded: dict[str, Document | None] = {}

    def get(self, filename: str) -> Document | None:
        if filename not in self._loaded:
            try:
                self._loaded[filename] = load_document(filename, self._unsaved.get(filename))
            except SourceError:
                self._loaded[filename] = None
        return self._loaded[filename]

    def cell(self, filename: str, cell: Cell) -> Source | None:
        document = self.get(filename)
        return document.cells.get(cell) if document else None
