"""The words and figures of a launch, the same in every view."""

from pallint.phrases import counted
from pallint.report.terminal import short_path
from pallint.trace.rows import Description
from pallint.worker.sizes import size_text

COLUMNS = ("operand", "role", "array", "block", "space", "padded", "size", "fetches")
PIPELINE_LEGEND = "For a pipeline, a cell lists the copies of its block, counted from 0."


def place(launch: Description) -> str:
    return f"{short_path(launch['filename'])}:{launch['row']}"


def _shape(sizes: list[int | None], unknown: str = "None") -> str:
    return "(" + ", ".join(unknown if size is None else str(size) for size in sizes) + ")"


def grid_text(launch: Description) -> str:
    steps = launch["steps"]
    count = "a number of steps that depends on data" if steps is None else counted(steps, "step")
    parallel = [str(axis) for axis, is_parallel in enumerate(launch["parallel"]) if is_parallel]
    axes = f"; parallel {'axes' if len(parallel) > 1 else 'axis'} {', '.join(parallel)}"
    limit = "" if launch["is_complete"] or steps is None else "; only a part of them is counted"
    return f"grid {_shape(launch['grid'], '?')}: {count}{axes if parallel else ''}{limit}"


def operand_row(operand: Description) -> list[str]:
    """One text for each of `COLUMNS`."""
    buffers = f"{operand['buffers']} x " if operand["buffers"] > 1 else ""
    return [
        operand["name"],
        operand["role"] + (", aliased" if operand["aliased"] else ""),
        f"{operand['dtype']}[{', '.join(map(str, operand['shape']))}]",
        _shape(operand["block_shape"]),
        operand["space"].upper().removesuffix("_MEM"),
        _shape(operand["padded_shape"]),
        buffers + size_text(operand["bytes"]) if operand["bytes"] else "",
        _fetches(operand),
    ]


def _fetches(operand: Description) -> str:
    blocks = operand["blocks"]
    if not is_drawn(operand):
        return "depends on data" if operand["depends_on_data"] else ""
    fewest, most = blocks["fewest_fetches"], blocks["most_fetches"]
    times = str(most) if fewest == most else f"{fewest} to {most}"
    return f"{counted(blocks['distinct'], 'block')} x {times}"


def is_drawn(operand: Description) -> bool:
    """Returns whether it has blocks to show, which a ref to a whole array has not."""
    is_whole = operand["block_shape"] == operand["shape"] and not operand["is_copied"]
    return operand["blocks"] is not None and not is_whole


def stream_text(stream: Description) -> str:
    """What an inner pipeline does with an operand."""
    where = f" at {place(stream)}" if stream["filename"] else ""
    verb = "writes" if stream["role"] == "output" else "reads"
    if (blocks := stream["blocks"]) is None:
        return f"the pipeline{where} {verb} blocks that depend on data"
    copies = counted(blocks["fetches"], "copy", "copies")
    part = "" if stream["is_complete"] else ", as far as pallint could follow it"
    return f"the pipeline{where} {verb} blocks of {_shape(stream['block_shape'])} in {copies}{part}"


def memory_text(budget: Description) -> str:
    share = 100 * budget["bytes"] / budget["limit"]
    real = budget.get("compiled_bytes")
    return (
        f"at least {size_text(budget['bytes'])} of {size_text(budget['limit'])} "
        f"({budget['limit_of']}), {share:.1f}%"
    ) + ("" if real is None else f"; the compiler uses {size_text(real)}")


def budgets(launch: Description) -> list[Description]:
    """The chip's main fast memory, and any other that the kernel uses."""
    return [each for at, each in enumerate(launch["memory"]) if each["bytes"] or not at]


def parts_text(budget: Description) -> str:
    return ", ".join(f"{part['name']} {size_text(part['bytes'])}" for part in budget["parts"])


def remarks(operand: Description) -> list[str]:
    blocks = operand["blocks"]
    found = []
    if blocks["holes"]:
        found.append(f"{counted(blocks['holes'], 'hole')}: never written")
    if blocks["overlap"]:
        first, second = map(_shape, blocks["overlap"])
        found.append(f"overlap: grid steps {first} and {second} write the same block")
    elif any(cell and cell["status"] == "overlap" for cell in blocks["cells"]):
        found.append("overlap: neighbouring blocks share elements")
    if blocks["outside"] is not None:
        found.append(f"grid step {_shape(blocks['outside'])} lies outside the array")
    return found


def cell_text(cell: Description | None) -> str:
    """The steps that touch a block."""
    if cell is None:
        return "..."
    if not cell["visits"]:
        return "hole" if cell["status"] == "hole" else "-"
    first, last = cell["first_steps"], cell["last_step"]
    if cell["visits"] > 1 and last - first[0] + 1 == cell["visits"]:
        return f"{first[0]}-{last}"
    return ",".join(map(str, first)) if cell["visits"] <= 3 else f"{first[0]},{first[1]}..{last}"
