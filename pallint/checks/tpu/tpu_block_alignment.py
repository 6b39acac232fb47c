"""A block's last dimensions are not whole TPU tiles."""

from collections.abc import Iterator

from pallint.checks.helpers.blocks import block_indices, grid_axis, has_steps, tensor_core_calls
from pallint.checks.helpers.edits import lies_in
from pallint.checks.helpers.wording import launch_note, spec_note
from pallint.checks.report import Report
from pallint.model.dtypes import bits
from pallint.model.graph import Buffer, Call, Launch, Record
from pallint.model.library.buffers import is_plain
from pallint.model.model import Model
from pallint.model.shapes import block_size, is_squeezed
from pallint.model.values import Item, int_of, items_of

_FEW_ROWS_SINCE = (0, 12, 2)


def check(model: Model) -> Iterator[Report]:
    takes_few_rows = model.target.jax_version >= _FEW_ROWS_SINCE
    for launch in tensor_core_calls(model):
        for buffer in launch.with_role("input", "output"):
            spec = buffer.spec
            block = items_of(spec.value("block_shape")) if spec else None
            if launch.lacks("in_specs" if buffer.role == "input" else "out_specs"):
                yield from _bare_scalar(launch, buffer)
            if spec is None or block is None or buffer.space not in ("VMEM", "SMEM"):
                continue
            if buffer.array_shape is None or len(buffer.array_shape) == len(block):
                yield from _block(launch, buffer, spec, block, takes_few_rows)


def _bare_scalar(launch: Launch, buffer: Buffer) -> Iterator[Report]:
    declared = buffer.declared
    value = declared.value if declared else None
    is_array = is_plain(value) if type(value) is Record else buffer.role == "input"
    is_batched = any(one.name == "jax.vmap" for one in launch.context.transforms)
    if declared and is_array and buffer.array_shape == () and not is_batched:
        yield Report(
            declared.site or launch.site,
            f"on TPU an {buffer.role} without a spec lies in VMEM, and so cannot be a scalar",
            [("the kernel's parameter", buffer.parameter), launch_note(launch)],
            help="Give it shape `(1,)` and `pl.BlockSpec(memory_space=pltpu.SMEM)`.",
        )


def _block(
    launch: Launch, buffer: Buffer, spec: Call, block: list[Item], takes_few_rows: bool
) -> Iterator[Report]:
    if not block and buffer.space == "VMEM":
        message = "a TPU block in VMEM needs at least one dimension"
        help = "Pass the scalar with shape `(1,)` and `pl.BlockSpec(memory_space=pltpu.SMEM)`."
        yield Report(spec.site_of("block_shape"), message, [launch_note(launch)], help=help)
    for axis in range(len(block))[::-1][:2]:
        value, site = block[axis]
        size = (
            int_of(block_size(value)) if type(value) is not Record or is_squeezed(value) else None
        )
        few = _few_rows(buffer) if takes_few_rows and axis == len(block) - 2 else []
        wanted = _requirement(size, axis - len(block), len(block), buffer.dtype) if size else None
        if wanted is None or size in few:
            continue
        extent = int_of(buffer.array_shape[axis]) if buffer.array_shape else None
        if extent == size or (extent is None and not _moves(launch, buffer, axis)):
            continue
        whole = "the array's whole dimension" + (f", {extent}" if extent else "")
        allowed = ", ".join([*map(str, few), wanted])
        made = None if lies_in(value.origin, spec.site) else value.origin
        yield Report(
            site or spec.site,
            f"on TPU this block dimension must be {allowed} or {whole}, and it is {size}",
            [("the size comes from here", made), spec_note(spec), launch_note(launch)],
            help=f"Make it {wanted}, or as large as the array's dimension.",
            severity=None if extent else "warning",
        )


def _few_rows(buffer: Buffer) -> list[int]:
    """The heights below a tile's that a pipeline can retile: those that fill a 32-bit sublane."""
    packing = 32 // bits(buffer.dtype) if buffer.dtype and buffer.dtype != "bool" else 1
    return [rows for rows in (1, 2, 4) if rows >= packing and buffer.space == "VMEM"]


def _requirement(size: int, axis: int, rank: int, dtype: str | None) -> str | None:
    """What `size` fails to be."""
    if rank > 1:
        tile = 128 if axis == -1 else 8
        return f"a multiple of {tile}" if size % tile else None
    least = 128 * 32 // bits(dtype) if dtype else 128
    fits = size % 1024 == 0 or (size & (size - 1) == 0 and size >= least)
    return None if fits else f"a multiple of 1024, a power of two from {least},"


def _moves(launch: Launch, buffer: Buffer, axis: int) -> bool:
    """A block that moves along an axis is ordinarily smaller than its array."""
    items = block_indices(buffer)
    along = grid_axis(buffer.index_map, items[axis].value) if items and buffer.index_map else None
    return along is not None and has_steps(launch, along)
