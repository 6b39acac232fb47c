"""A file as the user sees it: a script, or a notebook of cells."""

from collections.abc import Iterator, Mapping

from pallint.findings import Finding
from pallint.source.limits import require_size, size_limit
from pallint.source.text import Source, SourceError, encoding_of

Cell = int | None  # a notebook's cells count from 1; a script is the one cell None


class Document:
    """A script. `Notebook` is the other kind."""

    def __init__(self, source: Source) -> None:
        self.source = source  # all of the Python, as the checks read it
        self.cells: Mapping[Cell, Source] = {None: source}  # as written
        self.python_cells = self.cells  # with the same positions, but nothing that is not Python

    def commands(self) -> Iterator[str]:
        """The lines that are for IPython or the shell."""
        return iter(())

    def localize(self, finding: Finding) -> Finding:
        """Turn a finding's positions in `source` into positions in a cell."""
        return finding

    def rewritten(self, texts: Mapping[Cell, str]) -> bytes:
        """The file's bytes with new text in some cells."""
        return texts[None].encode(self.source.encoding)


def read_bytes(filename: str) -> bytes:
    """Stops just past the size limit. Raises SourceError."""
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
    """From `data`, else from the disk. Raises SourceError."""
    if data is None:
        data = read_bytes(filename)
    require_size(len(data), size_limit(filename))
    if filename.endswith(".ipynb"):
        from pallint.source.notebook import Notebook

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
