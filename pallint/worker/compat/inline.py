"""Finds what the body of an `inline_mgpu` emits, by running it on a scrap of MLIR."""

import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .ops import DType, Shape

# Of an operand: a constant, or which of the body's arguments it is. None if it is neither.
Source = int | tuple[int] | None
_MOSAIC_GPU = "jax.experimental.mosaic.gpu"
_CASTS = ("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui", "arith.trunci")


class InlineArgument(NamedTuple):
    shape: Shape
    dtype: DType | None
    declared: Any  # its entry in `arg_types`
    space: str | None = None  # of a ref


class Instruction(NamedTuple):
    name: str  # an MLIR operation's, or a PTX mnemonic
    operands: tuple[Source, ...]
    refs: frozenset[int]  # the arguments that its addresses may lead into
    attributes: str
    is_conditional: bool  # it is predicated, or inside a branch or a loop


def instructions(
    body: Callable[..., Any], tree: Any, arguments: Sequence[InlineArgument]
) -> list[Instruction]:
    """Returns them in order. Raises whatever the body does, as when it needs its launch context."""
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    mgpu = importlib.import_module(_MOSAIC_GPU)
    with mlir.make_ir_context() as context, ir.Location.unknown():
        mgpu.dialect.register_dialect(context)
        module = ir.Module.create()
        # Newer releases look this up in the module.
        architecture = mgpu.utils._infer_arch() if hasattr(mgpu.utils, "_infer_arch") else ()
        for name, number in zip(("major", "minor"), architecture, strict=False):
            attribute = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), number)
            module.operation.attributes[f"mosaic_gpu.arch_{name}"] = attribute
        reader = _Reader()
        with ir.InsertionPoint(module.body):
            given = [reader.stand_in(at, each) for at, each in enumerate(arguments)]
            body(None, *jax.tree.unflatten(tree, given))
        return list(reader.read(module.body, is_conditional=False))


class _Reader:
    def __init__(self) -> None:
        self._sources: dict[Any, Source] = {}
        self._refs: dict[Any, frozenset[int]] = {}

    def stand_in(self, at: int, argument: InlineArgument) -> Any:
        """Returns a memref or a fragmented array, as lowering would pass it."""
        from jaxlib.mlir import ir

        mgpu = importlib.import_module(_MOSAIC_GPU)

        def value(kind: Any) -> Any:
            return ir.Operation.create("builtin.unrealized_conversion_cast", [kind]).result

        shape, dtype, declared, space = argument
        element = mgpu.utils.dtype_to_ir_type(dtype)
        if space is not None:
            for tiling in (each.tiling for each in declared.transforms if hasattr(each, "tiling")):
                shape = mgpu.tile_shape(shape, tiling)
            smem = ir.Attribute.parse("#gpu.address_space<workgroup>") if space == "smem" else None
            ref = value(ir.MemRefType.get(shape, element, memory_space=smem))
            self._refs[ref] = frozenset([at])
            return ref
        is_signed = mgpu.utils.is_signed(dtype)
        if not shape:
            self._sources[scalar := value(element)] = (at,)
            return mgpu.FragmentedArray.splat(scalar, (), is_signed=is_signed)
        layout = declared.to_mgpu()
        registers = np.full(layout.registers_shape(shape), None, object)
        registers.fill(value(layout.registers_element_type(element)))
        return mgpu.FragmentedArray(_registers=registers, _layout=layout, _is_signed=is_signed)

    def read(self, block: Any, is_conditional: bool) -> Iterator[Instruction]:
        for op in (each.operation for each in block.operations):
            operands = tuple(map(self._sources.get, op.operands))
            refs = frozenset[int]().union(*(self._refs.get(each, ()) for each in op.operands))
            if op.name == "llvm.inline_asm":
                outputs = op.attributes["constraints"].value.count("=")
                text, numbered = op.attributes["asm_string"].value, (None,) * outputs + operands
                yield from _assembly(text, numbered, refs, is_conditional)
            else:
                attributes = str(op) if op.name.startswith("nvvm.") else ""
                yield Instruction(op.name, operands, refs, attributes, is_conditional)
            if op.name in _CASTS:
                self._sources[op.result] = operands[0]
            elif op.name in ("arith.constant", "llvm.mlir.constant"):
                number = getattr(op.attributes["value"], "value", None)
                self._sources[op.result] = number if isinstance(number, int) else None
            for inner in (each for region in op.regions for each in region.blocks):
                self._refs.update(dict.fromkeys(inner.arguments, refs))
                yield from self.read(inner, is_conditional=True)
                last = list(inner.operations)[-1:]
                refs = refs.union(*(self._refs.get(v, ()) for each in last for v in each.operands))
            if refs and not re.search(r"load|ldmatrix", op.name):
                self._refs.update(dict.fromkeys(op.results, refs))


def _assembly(
    text: str, numbered: Sequence[Source], refs: frozenset[int], is_conditional: bool
) -> Iterator[Instruction]:
    text = re.sub(r"//.*|(?s:/\*.*?\*/)|[{}]", " ", text)
    is_conditional |= bool(re.search(r"\bbra\b", text))

    def source(word: str) -> Source:
        if word.startswith("$"):
            return numbered[int(word[1:])] if word[1:].isdigit() else None
        return int(word, 0) if re.fullmatch(r"0|[1-9]\d*|0x[\da-fA-F]+", word) else None

    for statement in text.split(";"):
        if found := re.match(r"\s*(?:\w+:\s+)?(@\S+\s+)?([a-z]\S*)(.*)", statement, re.DOTALL):
            predicate, name, rest = found.groups()
            operands = tuple(source(each.strip()) for each in rest.split(",") if each.strip())
            yield Instruction(name, operands, refs, "", is_conditional or bool(predicate))
