"""Traces a launch's kernel, with each parameter bound to the ref that it will receive."""

from pallint.model.definitions import positional_parameters
from pallint.model.escape import escape
from pallint.model.evaluate.functions import enter, finish
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Frame, Launch, Ref, Role
from pallint.model.library.buffers import unknown_ref
from pallint.model.library.operands import input_refs, output_refs, prefetch_refs, scratch_refs
from pallint.model.parameters import Signature, prepend, signature_of
from pallint.model.values import Arguments, Item, Seq, Unknown, Value

Group = tuple[Role, list[Value] | None]


def run_kernel(machine: Machine, launch: Launch, kernel: Value) -> None:
    signature = signature_of(kernel)
    if signature and launch.stray_keywords:  # they are evidently meant for the kernel, and no refs
        meant = Arguments([], dict(launch.stray_keywords))
        signature = signature._replace(bound=prepend(signature.bound, meant))
    arguments = _arguments(machine, launch, signature)
    for operand in launch.operands.values if launch.operands and launch.is_pipeline else ():
        escape(operand, mutable=False)
    for buffer in launch.buffers:
        runs = [run for run in launch.index_maps if run.spec is buffer.spec]
        buffer.index_map = runs[0] if len(runs) == 1 else None
    context = machine.context._replace(launch=launch, index_map=None)
    if launch.is_pipeline:
        context = context.under(machine.guard("loop", launch.call.site))
    marks = len(machine.deferred), len(machine.closures)
    with machine.within(context):
        if signature is None:
            machine.call(kernel, arguments, launch.call.site)
        else:
            launch.kernel = signature.function
            frame = enter(machine, signature.function, prepend(signature.bound, arguments))
            if frame and not frame.is_generator:
                launch.returns = [item for item, _ in frame.returns]
                _name_buffers(launch, frame)
        finish(machine, *marks)


def _name_buffers(launch: Launch, frame: Frame) -> None:
    assert frame.function is not None
    function = frame.function
    for parameter in (*positional_parameters(function), *function.node.params.kwonly_params):
        ref = frame.arguments[parameter.name.value]
        if type(ref) is Ref and ref.buffer.launch is launch:
            ref.buffer.parameter = function.site.at(parameter.name)


def _arguments(machine: Machine, launch: Launch, signature: Signature | None) -> Arguments:
    prefetched, inputs = prefetch_refs(machine, launch), input_refs(machine, launch)
    outputs = output_refs(machine, launch, None if inputs is None else len(inputs))
    scratch, keywords = scratch_refs(machine, launch)
    groups: list[Group] = [
        ("unknown", _leading_arguments(machine, launch)),
        ("prefetch", prefetched),
        ("input", inputs),
        ("output", outputs),
        ("scratch", scratch),
    ]
    launch.counts = {role: len(values) for role, values in groups if values is not None}
    gaps = [at for at, (_, values) in enumerate(groups) if values is None]
    leading = _flat(groups[: gaps[0]] if gaps else groups)
    if not gaps:
        launch.mismatch = signature and signature.mismatch(len(leading), frozenset(keywords))
        if not launch.mismatch:
            return Arguments(leading, keywords)
        leading = []
    elif signature and signature.fixed_count is not None:
        trailing = _flat(groups[gaps[-1] + 1 :])
        missing = signature.fixed_count - len(leading) - len(trailing)
        role = groups[gaps[0]][0] if len(gaps) == 1 else "unknown"
        if missing >= 0:
            escape(Seq(_flat(groups[gaps[0] : gaps[-1]])))
            return Arguments([*leading, *_unknown(launch, role, missing), *trailing], keywords)
    for buffer in launch.buffers:  # which parameters get them is not known
        buffer.escaped |= all(getattr(item.value, "buffer", None) is not buffer for item in leading)
    return Arguments(leading, keywords, more_positional=True, more_keywords=scratch is None)


def _leading_arguments(machine: Machine, launch: Launch) -> list[Value] | None:
    """The grid indices that some pipelines pass before the refs."""
    if launch.launcher.startswith("plgpu.emit_pipeline"):
        return [Unknown()]
    has_option = machine.model.mentions("pipeline_explicit_indices", "PIPELINE_EXPLICIT_INDICES")
    has_none = launch.lacks("_explicit_indices") and not has_option
    return [] if not launch.is_pipeline or has_none else None


def _flat(groups: list[Group]) -> list[Item]:
    return [Item(value) for _, values in groups for value in values or ()]


def _unknown(launch: Launch, role: Role, count: int) -> list[Item]:
    if launch.is_pipeline:  # they may be indices or a carry
        return [Item(Unknown()) for _ in range(count)]
    return [Item(unknown_ref(launch, role)) for _ in range(count)]
