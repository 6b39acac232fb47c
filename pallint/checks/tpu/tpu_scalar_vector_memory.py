"""SMEM is accessed by the array, or VMEM is stored to by the scalar."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import ref_notes
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.shapes import is_window


def check(model: Model) -> Iterator[Report]:
    for access in model.accesses:
        launch, space = access.context.launch, access.ref.buffer.space
        if access.index is None or launch is None or not access.context.certain:
            continue
        if not (launch.on_tensor_core or launch.on_sparse_core):
            continue
        is_array = bool(access.shape) or (
            access.shape is None and any(is_window(item.value) for item in access.index)
        )
        if space == "SMEM" and is_array:
            problem = "is an array, but SMEM is read and written one scalar at a time"
        elif space == "VMEM" and access.writes and access.shape == ():
            problem = "is a scalar, but VMEM takes only arrays"
        elif space == "VMEM" and launch.on_sparse_core and access.shape == ():
            problem = "is a scalar, but a SparseCore loads only vectors from VMEM"
        else:
            continue
        notes = ref_notes(access.ref, access.context)
        cause = "sparsecore" if space == "VMEM" and launch.on_sparse_core else None
        yield Report(access.site, f"`{access.site.brief}` {problem}", notes, cause=cause)
