"""Turns a jaxpr into a `Body`: variables, refs and their transforms. The rows say what ops mean."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from . import jaxprs, ops
from .equations import is_ref
from .names import installed_release
from .ops import Action, AxisKey, Body, DType, Op, Path, Ref, Role, Shape, Transform, Var

Atom = Var | Path
Row = Callable[["Equation"], Sequence[Atom] | None]  # returns the results, if it has made its own
_UNTILINGS = ("UntileRef", "UntilingTransform")
_INT32 = np.dtype(np.int32)
# These change where elements lie in memory, and not which ones an index means.
_LAYOUTS = {
    "AccessAssumptionTransform",
    "IdentityTransform",
    "MemorySpaceCastTransform",
    "SwizzleTransform",
    "UnswizzleRef",
    *_UNTILINGS,
}


class Decoder:
    """One for each launch."""

    def __init__(self, rows: Mapping[str, Row], otherwise: Row) -> None:
        self._rows, self._otherwise = rows, otherwise
        self.variables: list[Var | Ref] = []  # by slot
        self.shared: dict[object, Ref] = {}  # the refs that last for the whole launch
        self.program_axes: tuple[AxisKey, ...] = ()  # as `program_id` counts them
        self.core_axes: tuple[AxisKey, ...] = ()
        self.axis_sizes: dict[AxisKey, int | None] = {}
        self.device_axes: tuple[AxisKey, ...] = ()
        # Before 0.10.2, only the uses of a ref say that its type is tiled.
        self._shows_tiling_late = installed_release() < (0, 10, 2)
        self._untiled: set[int] = set()  # slots
        self._integers: dict[int, Var] = {}
        self.call_site: Callable[[], ops.Provenance] | None = None
        self.ops: list[Op] = []  # of the body in progress

    def var(self, shape: Shape = (), dtype: DType | None = _INT32) -> Var:
        self.variables.append(var := Var(len(self.variables), shape, dtype))
        return var

    def like(self, aval: Any) -> Var:
        return self.var(tuple(getattr(aval, "shape", ())), jaxprs.plain_dtype(aval))

    def ref(self, name: str, role: Role, aval: Any) -> Ref:
        self.variables.append(ref := jaxprs.new_ref(len(self.variables), name, role, aval))
        return ref

    def number(self, value: Any) -> Var:
        """A variable as it is, or one for a Python integer."""
        if isinstance(value, Var):
            return value
        if int(value) not in self._integers:
            self._integers[int(value)] = self.var()
            self._integers[int(value)].constant = int(value)
        return self._integers[int(value)]

    def _constant(self, value: Any, aval: Any) -> Var:
        var = self.like(aval)
        if var.dtype is not None:
            array = np.asarray(value).astype(var.dtype)
            var.constant = int(array) if var.is_integer and not var.shape else array
        return var

    def inline_call(self, e: "Equation", jaxpr: Any) -> list[Atom]:
        """JAX traces its own functions once, so their equations may have another call's line."""
        outer = self.call_site
        if outer is None and jaxprs.function_of(jaxpr)[1] is None and not jaxpr.effects:
            self.call_site = e.provenance
        results, self.call_site = self.inline(jaxpr, e.operands), outer
        return results

    def inline(self, jaxpr: Any, arguments: Sequence[Atom]) -> list[Atom]:
        """Adds a jaxpr's equations to the body in progress, and returns its results."""
        # Constants come first, and only some bodies are passed theirs.
        known = dict(zip(reversed(jaxprs.binders(jaxpr)), reversed(arguments), strict=False))

        def atom(each: Any) -> Atom:
            if isinstance(each, Literal):
                return self._constant(each.val, each.aval)
            return known[each] if each in known else self.like(each.aval)

        jaxpr = jaxprs.opened(jaxpr)
        used = {id(var) for eqn in jaxpr.eqns for var in eqn.invars} | {*map(id, jaxpr.outvars)}
        for eqn in jaxpr.eqns:
            is_used = any(id(var) in used for var in eqn.outvars)
            equation = Equation(self, eqn, [atom(each) for each in eqn.invars], is_used)
            results = self._rows.get(equation.name, self._otherwise)(equation)
            known.update(zip(eqn.outvars, results or equation.results, strict=False))
        return [atom(each) for each in jaxpr.outvars]

    def body(
        self, fill: Callable[[], Sequence[Atom] | None], parameters: Sequence[Var] = ()
    ) -> Body:
        outer, self.ops = self.ops, []
        results = fill() or ()
        inner, self.ops = self.ops, outer
        return Body(tuple(parameters), tuple(inner), variables_in(results))

    def path(self, ref: Any, transforms: Iterable[Any] | None = ()) -> Path:
        """`ref` is a path, or one of JAX's transformed refs around paths."""
        if not isinstance(ref, Path) and isinstance(ref.ref, Sequence):
            choices = tuple(map(self.path, ref.ref))
            ref = Path(choices[0].ref, (), (self.number(ref.transforms[0].idx), choices))
        elif not isinstance(ref, Path):
            ref = self.path(ref.ref, ref.transforms)
        path: Path = ref
        for transform in transforms or ():
            if type(transform).__name__ not in _LAYOUTS:
                path = path.then(self._transform(transform, path))
            elif self._shows_tiling_late:
                last = path.transforms[-1] if path.transforms else ops.Member(path.ref, 0)
                if isinstance(last, ops.Member):
                    self.untile(last.ref, transform)
        return path

    def untile(self, ref: Ref, transform: Any) -> None:
        """Undoes, once, the tiling that JAX applied to the type of an SMEM ref before 0.12."""
        if type(transform).__name__ in _UNTILINGS and ref.slot not in self._untiled:
            self._untiled.add(ref.slot)
            rank = len(transform.tiling)
            tiles = zip(ref.shape[-2 * rank : -rank], transform.tiling, strict=True)
            ref.shape = (*ref.shape[: -2 * rank], *(count * size for count, size in tiles))

    def _transform(self, transform: Any, path: Path) -> Transform:
        match type(transform).__name__:
            case "NDIndexer":
                return ops.Index(tuple(map(self._index, transform.indices, transform.shape)))
            case "ReshapeTransform" | "RefReshaper":
                return ops.Reshape(tuple(transform.shape))
            case "BitcastTransform" | "RefBitcaster":
                return ops.Bitcast(jaxprs.item_bits(np.dtype(transform.dtype)))
            case "TransposeTransform" | "TransposeRef" | "RefTransposer":
                return ops.Transpose(tuple(transform.permutation))
            case "PeerMemRef":
                return self.peer(transform.device_id, transform.device_id_type)
            case "ClusterRefTransform":
                return self.peer(dict(zip(transform.dims, transform.idxs, strict=True)))
            case "MulticastRef":
                return ops.Everyone(jaxprs.axis_names(transform.collective_axes))
            case "ExtractAliasedRef":
                return ops.Member(self._member(path.ref, transform), transform.offset)
        return ops.Unmodelled(type(transform).__name__)

    def _member(self, union: Ref, transform: Any) -> Ref:
        group = getattr(transform, "alias_group_idx", None)
        key = union, group, transform.offset, transform.shape, transform.dtype
        if key not in self.shared:
            member = self.shared[key] = self.ref(union.name, "scratch", transform)
            member.space, member.declared = union.space, union.declared
        return self.shared[key]

    def _index(self, index: Any, size: Any) -> Var | ops.Span | ops.Listed:
        if type(index).__name__ == "Slice":
            return ops.Span(self.number(index.start), self.number(index.size), index.stride)
        if type(index).__name__ == "Indices":
            values = index.values if isinstance(index.values, Var) else self.path(index.values)
            return ops.Listed(values, index.ignored_value)
        if not isinstance(index, Var | int | np.integer):
            return ops.Listed(self.path(index), None)
        var = self.number(index)
        if isinstance(var.constant, int) and var.constant < 0 and isinstance(size, int):
            return self.number(var.constant + size)  # as the author reads `ref[-1]`
        return var

    def peer(self, device: Any, kind: Any = None, core: Any = None) -> ops.Peer:
        if isinstance(device, dict):
            pairs = [(jaxprs.axis_names(axes), at) for axes, at in device.items()]
        elif getattr(kind, "name", None) == "LOGICAL":
            pairs = [] if device is None else [(self.device_axes, device)]
        else:
            axes: list[tuple[AxisKey, ...]] = [(axis,) for axis in self.device_axes] or [()]
            pairs = list(zip(axes, jax.tree.leaves(device), strict=False))
        pairs += [] if core is None else [(self.core_axes, core)]
        return ops.Peer(tuple((axes, self.number(at)) for axes, at in pairs))


def variables_in(atoms: Iterable[object]) -> tuple[Var, ...]:
    return tuple(atom for atom in atoms if isinstance(atom, Var))


class Equation:
    """One equation, as a row sees it."""

    def __init__(self, decoder: Decoder, eqn: Any, operands: list[Any], is_used: bool) -> None:
        self.decoder, self.eqn, self.operands, self.is_used = decoder, eqn, operands, is_used
        self.name: str = eqn.primitive.name.removesuffix("_p")
        self.params: dict[str, Any] = eqn.params
        self.provenance = decoder.call_site or partial(jaxprs.provenance, eqn.source_info)
        self.results: list[Atom] = [
            Path(decoder.ref("a ref", "scratch", var.aval))
            if is_ref(var.aval)
            else decoder.like(var.aval)
            for var in eqn.outvars
        ]

    def emit(self, action: Action, results: Sequence[Atom] | None = None) -> Op:
        """Adds an op. It computes the equation's results, unless it is given others."""
        made = variables_in(self.results if results is None else results)
        op = Op(self.name, action, made, self.provenance)
        for var in made:
            var.maker = op
        if isinstance(action, ops.Branch | ops.Repeat | ops.While | ops.Scope | ops.Warps):
            for inner in (each for body in op.bodies for each in body.ops):
                inner.parent = op
        self.decoder.ops.append(op)
        return op

    def effect(self, *actions: Action) -> None:
        for action in actions:
            self.emit(action, ())

    def computed(self, name: str, like: Var, *operands: Var) -> Var:
        result = self.decoder.var(like.shape, like.dtype)
        self.emit(ops.Compute(name, operands), [result])
        return result

    def when(self, condition: Var | None, *actions: Action) -> None:
        if condition is None:
            return self.effect(*actions)
        taken = self.decoder.body(partial(self.effect, *actions))
        self.effect(ops.Branch(condition, (Body((), (), ()), taken)))

    @property
    def predicate(self) -> Var | None:
        return self.operands[-1] if self.params.get("has_user_predicate") else None

    def number(self, name: str) -> Var:
        """A parameter that older releases pass as the first operand."""
        return self.decoder.number(self.params[name] if name in self.params else self.operands[0])

    def unflattened(self, tree: str) -> list[Any]:
        return list(self.params[tree].unflatten(self.operands))

    def transformed(self, refs: Sequence[Any], start: int, *trees: str) -> list[Any]:
        """Applies to each ref the transforms of its tree, whose leaves follow `start` in turn."""
        found = []
        for ref, name in zip(refs, trees, strict=True):
            tree = self.params.get(name)
            count = 0 if tree is None or ref is None else tree.num_leaves
            leaves, start = self.operands[start : start + count], start + count
            transforms = tree.unflatten(leaves) if tree and isinstance(ref, Path) else ()
            found.append(self.decoder.path(ref, transforms) if isinstance(ref, Path) else ref)
        return found
