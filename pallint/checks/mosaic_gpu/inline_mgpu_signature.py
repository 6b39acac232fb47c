"""An `inline_mgpu` declaration does not fit its call or its body."""

from collections.abc import Iterator

from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import suffix
from pallint.checks.report import Report
from pallint.model.definitions import heading
from pallint.model.graph import Array, Call, Record, Ref, name_of
from pallint.model.model import Model
from pallint.model.parameters import signature_of
from pallint.model.values import Symbol, items_of
from pallint.phrases import counted

CALLS = ("plgpu.inline_mgpu",)


def check(model: Model) -> Iterator[Report]:
    for declaration in model.calls(*CALLS):
        yield from _declaration(declaration)
    for use in model.calls("op.inline_mgpu"):
        record = use.value("declaration")
        if type(record) is Record and not use.arguments.more_positional:
            yield from _call(use, record.call)


def _declaration(call: Call) -> Iterator[Report]:
    for value, site in items_of(call.value("arg_types")) or ():
        if type(value) is Symbol and value.name == "plgpu.RefType" and site:
            message = "`arg_types` takes an instance, `RefType()`, and not the class"
            yield Report(site, message, fix=unsafe("Call it", *suffix(site, "()")))
    returned = call.item("return_type")
    for value, site in (items_of(returned.value) or [returned]) if returned else ():
        if name_of(value) == "jax.ShapeDtypeStruct":
            yield Report(
                site or call.site,
                "`return_type` takes a `plgpu.ShapeDtypeStruct`, which has a layout",
            )


def _call(use: Call, declaration: Call) -> Iterator[Report]:
    given = use.arguments.positional
    types = [] if declaration.lacks("arg_types") else items_of(declaration.value("arg_types"))
    site = declaration.site_of("arg_types")
    if types is not None and all(
        isinstance(item.value, Array | Ref) and item.value.certain for item in given
    ):
        if len(types) != len(given) and all(name_of(item.value) for item in types):
            entries = counted(len(types), "entry", "entries")
            message = f"`arg_types` has {entries} for {counted(len(given), 'argument')}"
            yield Report(site, message, [("the call", use.site)])
            return
        for (declared, _), (value, where) in zip(types, given, strict=False):
            wrong = "plgpu.Layout." if type(value) is Ref else "plgpu.RefType"
            if name_of(declared).startswith(wrong):
                kinds = ("a ref", "a layout") if type(value) is Ref else ("a value", "a `RefType`")
                message = f"this is {kinds[0]}, but `arg_types` declares {kinds[1]}"
                yield Report(where or use.site, message, [("`arg_types`", site)])
    signature = signature_of(use.value("body"))
    if signature and signature.fixed_count == len(given):
        first = signature.open_parameters[:1]
        fix = (
            unsafe("Add it", signature.function.site.at(first[0].name).prepend("_ctx, "))
            if first
            else None
        )
        yield Report(
            heading(signature.function),
            "the body lacks its first parameter, the launch context",
            fix=fix,
        )
