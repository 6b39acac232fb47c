"""An index map uses an array that is not one of its arguments."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import map_notes
from pallint.checks.report import Report
from pallint.model.graph import Array
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.capture"):
        run, array = use.context.index_map, use.value(0)
        if run is None or run.launch is None or run.launch.is_pipeline:
            continue
        if type(array) is Array and not (array.numpy and not array.shape):
            yield Report(
                use.site,
                f"the index map captures the array `{use.site.brief}`",
                [("the array is made here", array.origin), *map_notes(run)],
                backend=run.launch.backend,
            )
