"""Reads the records that worker processes append to a folder."""

from pathlib import Path

from pallint.worker.protocol import Record, decode


class RecordReader:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        self._offsets: dict[Path, int] = {}

    def take(self) -> list[Record]:
        """The records that have been written in full since the last call."""
        records: list[Record] = []
        for path in sorted(self._folder.glob("*.records")):
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                data = file.read()
            whole = data[: data.rfind(b"\n") + 1]
            self._offsets[path] = self._offsets.get(path, 0) + len(whole)
            records += map(decode, whole.splitlines())
        return records
