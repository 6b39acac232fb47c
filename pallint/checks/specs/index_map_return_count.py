"""An index map returns more or fewer indices than its block has dimensions."""

from collections.abc import Iterator

from pallint.checks.helpers.blocks import may_be_read_by_hand
from pallint.checks.helpers.index_map_results import returned_items
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.values import items_of
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        block = items_of(run.block)
        if block is None or not run.results:
            continue
        returned = [returned_items(result) for result in run.results]
        # One branch that fits may be the only one that this block shape ever meets.
        if any(items is None or len(items) == len(block) for items in returned):
            continue
        if not may_be_read_by_hand(model, run):
            count = counted(len(returned[0] or ()), "index", "indices")
            yield Report(
                run.results[0].site or run.spec.site_of("index_map"),
                f"the index map returns {count} for a block of {counted(len(block), 'dimension')}",
                [("the block shape", run.spec.site_of("block_shape")), launch_note(run.launch)],
            )
