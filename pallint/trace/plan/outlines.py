"""The launches that the text of each file shows."""

from pallint.model.outline import LaunchOutline
from pallint.source.relevance import mentions_pallas
from pallint.source.text import SourceError
from pallint.target import Target
from pallint.trace.files import Files
from pallint.worker.protocol import Location


class Outlines(dict[str, list[LaunchOutline]]):
    def __init__(self, files: Files, target: Target) -> None:
        self.files, self._target = files, target

    def __missing__(self, filename: str) -> list[LaunchOutline]:
        # Importing libcst takes long, so it waits until the worker has been started.
        from pallint.model.outlining import outline_launches

        source, self[filename] = self.files[filename].source, []
        try:
            if self.mentions_pallas(filename):
                found = outline_launches(source, self._target)
                self[filename] = [each for each in found if each.place.filename == filename]
        except SourceError:
            pass  # reading reports it
        return self[filename]

    def mentions_pallas(self, filename: str) -> bool:
        return mentions_pallas(self.files[filename].source.text.encode(errors="replace"))

    def launch_at(self, site: Location) -> LaunchOutline | None:
        around = (each for each in self[site.filename] if site.row in rows_of(each))
        start = self.files.place(site).span.start
        return min(
            around, key=lambda e: (e.place.span.start != start, len(rows_of(e))), default=None
        )


def rows_of(launch: LaunchOutline) -> range:
    return range(launch.place.span.start.row, launch.place.span.end.row + 1)
