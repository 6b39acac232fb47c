"""A launch's kernel arguments, group by group. A group of unknown length is None."""

from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Launch, name_of
from pallint.model.library.buffers import BLOCK_SPECS, is_one_array, operand_ref, scratch_ref
from pallint.model.values import Dict, Item, Seq, Unknown, Value, items_of

_MOST_OPERANDS = 256


def _setting(machine: Machine, launch: Launch, name: str) -> Value | None:
    """Returns a launch's setting, and None only if it is certainly left out."""
    value = launch.value(name)
    return machine.plain(value) if value else None if launch.settled else Unknown()


def _operand(launch: Launch, at: int | None) -> Item:
    given = launch.operands.positional if launch.operands else []
    return given[at] if at is not None and at < len(given) else Item(Unknown())


def _operand_count(launch: Launch) -> int | None:
    operands = launch.operands
    return len(operands.positional) if operands and not operands.more_positional else None


def _spec_at(specs: Value | None, at: int) -> Value | None:
    if specs is None:
        return None
    return specs.values[at] if type(specs) is Seq and at < len(specs.items) else Unknown()


def prefetch_refs(machine: Machine, launch: Launch) -> list[Value] | None:
    if launch.prefetch is None or launch.prefetch > _MOST_OPERANDS:
        return None
    operands = [_operand(launch, at) for at in range(launch.prefetch)]
    return [operand_ref(machine, launch, "prefetch", operand, None) for operand in operands]


def input_refs(machine: Machine, launch: Launch) -> list[Value] | None:
    specs, first = _setting(machine, launch, "in_specs"), launch.prefetch
    listed, count = items_of(specs), _operand_count(launch)
    if launch.is_pipeline:
        if name_of(specs) in BLOCK_SPECS and specs:
            specs = Seq(listed := [Item(specs)])
        count = 0 if specs is None else None if listed is None else len(listed)
    elif count is not None and first is not None:
        count -= first
        if count < 0 or (listed is not None and len(listed) != count):
            return None  # the mistake is in the specs; the kernel may be right
    else:
        count = None if listed is None else len(listed)
    if count is None:
        return None
    return [
        operand_ref(
            machine,
            launch,
            "input",
            _operand(launch, None if first is None else first + at),
            _spec_at(specs, at),
        )
        for at in range(count)
    ]


def output_refs(machine: Machine, launch: Launch, inputs: int | None) -> list[Value] | None:
    specs = _setting(machine, launch, "out_specs")
    declared = Unknown() if launch.is_pipeline else _setting(machine, launch, "out_shape")
    if declared is None or (launch.is_pipeline and specs is None):
        return []
    entries, listed = items_of(declared), items_of(specs)
    is_single_spec = name_of(specs) in BLOCK_SPECS
    if entries is None and (type(declared) is Dict or is_one_array(declared)):
        entries = [Item(declared, launch.site_of("out_shape"))]
    elif entries is not None:
        is_single_spec = False
    elif type(declared) is Seq or (listed is None and not is_single_spec):
        return None
    else:
        first = inputs if launch.is_pipeline else None
        count = 1 if listed is None else len(listed)
        entries = [_operand(launch, None if first is None else first + at) for at in range(count)]
    whole = is_single_spec or type(declared) is Dict
    return [
        operand_ref(machine, launch, "output", entry, specs if whole else _spec_at(specs, at))
        for at, entry in enumerate(entries)
    ]


def scratch_refs(machine: Machine, launch: Launch) -> tuple[list[Value] | None, dict[str, Item]]:
    """The positional scratch arguments, and those that arrive as keywords."""
    if launch.is_pipeline:
        return _pipeline_extras(machine, launch), {}
    declared = _setting(machine, launch, "scratch_shapes")
    if type(declared) is Dict and declared.exact:
        entries = declared.entries.items()
        return [], {str(key): Item(scratch_ref(machine, launch, item)) for key, item in entries}
    entries_given = [] if declared is None else items_of(declared)
    if entries_given is None:
        return None, {}
    return [scratch_ref(machine, launch, item) for item in entries_given], {}


def _pipeline_extras(machine: Machine, launch: Launch) -> list[Value] | None:
    operands = launch.operands
    if launch.launcher == "plgpu.emit_pipeline":
        return [] if launch.lacks("init_carry") else None
    if launch.launcher != "pltpu.emit_pipeline" or operands is None or operands.more_keywords:
        return None
    scratches = operands.keywords.get("scratches")
    given = items_of(machine.plain(scratches.value)) if scratches else []
    return None if given is None else [item.value for item in given]
