"""A kernel cannot take the refs that its launch passes."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.helpers.wording import launch_note, setting_note, takes
from pallint.checks.report import Report
from pallint.model.definitions import function_name, heading
from pallint.model.graph import Launch, Role
from pallint.model.model import Model
from pallint.model.parameters import signature_of
from pallint.model.values import Const, Number, Seq, items_of
from pallint.phrases import counted
from pallint.source.walk import walk

_BIND = "Bind each static parameter by its name, with `functools.partial`."
_NOUNS: dict[Role, str] = {
    "unknown": "tuple of grid indices",
    "prefetch": "prefetched operand",
    "input": "input",
    "output": "output",
    "scratch": "scratch buffer",
}


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        mismatch, kernel = launch.mismatch, launch.kernel
        if launch.stray_keywords:
            yield _on_the_launch(launch)
            continue
        if mismatch is None and launch.context.certain:
            yield from _keywords(launch)
        if mismatch is None or kernel is None or _declarations_are_wrong(launch):
            continue
        parts = [counted(count, _NOUNS[role]) for role, count in launch.counts.items() if count]
        problem = f"{takes(mismatch, 'positional argument')}, but gets {mismatch.given}"
        if mismatch.bound_twice:
            problem = f"gets a ref for `{mismatch.bound_twice}`, which is also bound by keyword"
        operands = launch.operands.positional if launch.operands else []
        notes = [
            launch_note(launch),
            setting_note(launch, "kernel", "the kernel is given here"),
            setting_note(launch, "num_scalar_prefetch", "prefetched operands come first"),
            ("the operands", operands[0].site if operands else None),
            setting_note(launch, "out_shape", "the outputs"),
            setting_note(launch, "scratch_shapes", "the scratch buffers"),
        ]
        message = f"`{function_name(kernel)}` {problem}: {', '.join(parts) or 'nothing'}"
        has_no_outputs = not launch.is_pipeline and launch.lacks("out_shape")
        cause = "no-outputs" if has_no_outputs and mismatch.given < mismatch.fewest else None
        help = None
        if mismatch.bound_twice:
            help = f"Move `{mismatch.bound_twice}` behind the refs, or make it keyword-only."
        elif mismatch.given < mismatch.fewest and not cause:
            help = "Bind the other parameters with `functools.partial`, or declare their refs."
        yield Report(heading(kernel), message, notes, help=help, cause=cause)


def _on_the_launch(launch: Launch) -> Report:
    given, kernel = launch.stray_keywords, launch.kernel
    (first, item), *_ = given.items()
    name = function_name(kernel) if kernel else "kernel"
    bound = ", ".join(f"{key}=..." for key in given)
    names = (node for node in walk(kernel.node) if type(node) is cst.Name) if kernel else ()
    uses = [kernel.site.at(node) for node in names if kernel and node.value in given]
    return Report(
        (item.site and item.site.parent) or launch.site,
        f"a launch takes no keywords, so `{first}` never reaches `{name}`",
        [setting_note(launch, "kernel", "the kernel is given here")],
        help=(
            f"Pass `functools.partial({name}, {bound})` as the kernel, and only arrays to "
            "the launch."
        ),
        cause="keywords",
        replaces=[("ref-used-as-value", each) for each in uses],
    )


def _keywords(launch: Launch) -> Iterator[Report]:
    """A launch passes no keywords, but for scratch buffers that are given by name."""
    signature, scratch = signature_of(launch.value("kernel")), launch.value("scratch_shapes")
    if signature is None or launch.is_pipeline or not launch.settled or not signature.bound.exact:
        return
    function, bound = signature.function, signature.bound.keywords
    declared, name = function.node.params, function_name(function)
    known = {one.name.value for one in (*declared.params, *declared.kwonly_params)}
    notes = [
        ("the kernel", heading(function)),
        setting_note(launch, "kernel", "the kernel is given here"),
        launch_note(launch),
    ]
    if unknown := [key for key in bound if key not in known and not declared.star_kwarg]:
        site = bound[unknown[0]].site or launch.site_of("kernel")
        yield Report(site, f"`{name}` has no parameter `{unknown[0]}`", notes, help=_BIND)
    elif scratch is None or type(scratch) is Seq:
        for parameter in declared.kwonly_params:
            if not parameter.default and parameter.name.value not in bound:
                message = (
                    f"`{name}` needs the keyword `{parameter.name.value}`, and nothing binds it"
                )
                yield Report(function.site.at(parameter.name), message, notes, help=_BIND)


def _declarations_are_wrong(launch: Launch) -> bool:
    """Another rule reports these, and the count means nothing until they are mended."""
    if launch.lacks_outputs:
        return True
    outputs = items_of(launch.value("out_shape")) or []
    if any(isinstance(item.value, Const | Number) and item.value.kind for item in outputs):
        return True
    return not launch.call.lacks("grid_spec") and launch.call.item("scratch_shapes") is not None
