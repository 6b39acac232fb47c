"""A file as the user sees it: a script, or a notebook of cells."""

from collections.abc import Iterator, Mapping

from pallint.findings import Finding
from pallint.source.text import Source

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
