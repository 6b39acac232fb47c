"""The body of an `inline_mgpu` returns something other than its `return_type`."""

import re
from collections.abc import Iterator, Sequence

from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import JNP
from pallint.checks.report import Note, Report
from pallint.findings import Edit
from pallint.model.definitions import heading
from pallint.model.dtypes import effective, named_dtype
from pallint.model.graph import Array, Call, Function, Record, name_of
from pallint.model.model import Model
from pallint.model.shapes import as_shape, differ, show, sizes
from pallint.model.values import Seq, Value, is_const
from pallint.names.imports import spell
from pallint.phrases import counted

_LAYOUTS = re.compile(r"plgpu\.Layout\.(WGMMA|WGMMA_TRANSPOSED|TCGEN05|TCGEN05_TRANSPOSED)")


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.inline_mgpu"):
        declaration, body = use.value("declaration"), use.value("body")
        declared = declaration.call.item("return_type") if type(declaration) is Record else None
        if declared is None or use.result is None or not use.context.certain:
            continue
        wanted, given = _leaves(declared.value), _leaves(use.result)
        if wanted is None or given is None:
            continue
        notes = [
            ("the body", heading(body) if type(body) is Function else None),
            ("`return_type`", declared.site),
            ("the call", use.site),
        ]
        if len(wanted) != len(given):
            message = f"the body returns {counted(len(given), 'result')}, not {len(wanted)}"
            yield Report(declared.site or use.site, message, notes)
            continue
        for struct, result in zip(wanted, given, strict=True):
            if (
                type(struct) is Record
                and struct.call.name == "plgpu.ShapeDtypeStruct"
                and type(result) is Array
            ):
                yield from _compare(struct.call, result, [("the result", result.origin), *notes])


def _leaves(value: Value) -> list[Value] | None:
    if type(value) is Seq and value.exact:
        parts = [_leaves(part) for part in value.values]
        return None if None in parts else [leaf for part in parts for leaf in part or ()]
    if is_const(value, None):
        return []
    return [value] if type(value) is Record or (type(value) is Array and value.fragment) else None


def _compare(struct: Call, result: Array, notes: list[Note]) -> Iterator[Report]:
    shape, dtype = as_shape(struct.value("shape")), effective(named_dtype(struct.value("dtype")))
    layout, actual = name_of(struct.value("layout")), name_of(result.layout)

    def report(
        field: str, declared: str, found: str, text: str | None, imports: Sequence[Edit] = ()
    ) -> Report:
        site = struct.site_of(field)
        fix = (
            unsafe("Declare what the body returns", site.replace(text), *imports) if text else None
        )
        return Report(
            site, f"the body returns {field} {found}, but {declared} is declared", notes, fix
        )

    if shape is not None and result.shape is not None and differ(shape, result.shape):
        yield report(
            "shape",
            show(shape),
            show(result.shape),
            show(result.shape) if sizes(result.shape) else None,
        )
    elif dtype and result.dtype and dtype != result.dtype:
        yield report(
            "dtype",
            dtype,
            result.dtype,
            *(spell(struct.site, f"{JNP}.{result.dtype}") or (None, ())),
        )
    elif _LAYOUTS.fullmatch(layout) and _LAYOUTS.fullmatch(actual) and _clash(layout, actual):
        wanted, found = layout.rpartition(".")[2], actual.rpartition(".")[2]
        written = struct.site_of("layout").text
        yield report(
            "layout",
            wanted,
            found,
            written.removesuffix(wanted) + found if written.endswith(f".{wanted}") else None,
        )
    elif _LAYOUTS.fullmatch(layout) and result.term and result.term.op == "splat without layout":
        yield report(
            "layout", layout.rpartition(".")[2], "WG_SPLAT (`splat` has no `layout=`)", None
        )


def _clash(first: str, second: str) -> bool:
    """A layout and its transpose are never equal; two families may coincide for some shapes."""
    return first.endswith("TRANSPOSED") != second.endswith("TRANSPOSED")
