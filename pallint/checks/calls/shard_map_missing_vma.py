"""Inside `shard_map`, an output does not say along which mesh axes it varies."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import Call, Record
from pallint.model.model import Model
from pallint.model.values import items_of


def check(model: Model) -> Iterator[Report]:
    if model.target.jax_version < (0, 10, 2) or model.mentions("check_rep", "_check_vma"):
        return
    for launch in model.launches:
        maps = [one for one in launch.context.transforms if one.name == "jax.shard_map"]
        declared = launch.settings.get("out_shape")
        if launch.launcher != "pl.pallas_call" or not maps or not declared:
            continue
        if not launch.context.certain or not all(one.lacks("check_vma") for one in maps):
            continue
        for value, _ in items_of(declared.value) or [declared]:
            if type(value) is Record and _is_bare(value.call):
                message = "inside `shard_map`, an output must say along which mesh axes it varies"
                yield Report(
                    value.call.site,
                    message,
                    [("the `shard_map`", maps[-1].site), launch_note(launch)],
                )


def _is_bare(struct: Call) -> bool:
    given = struct.arguments
    is_plain = given.exact and given.keywords.keys() <= {"shape", "dtype"}
    return struct.name == "jax.ShapeDtypeStruct" and is_plain
