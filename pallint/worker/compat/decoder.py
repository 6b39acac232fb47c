"""Turns a jaxpr into a `Body`: variables, refs and their transforms. The rows say what ops mean."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from ..protocol import error_text
from . import jaxprs, ops, unions
from .equations import is_ref
from .names import installed_release
from .ops import Action, AxisKey, Body, DType, Op, Path, Ref, Role, Shape, Transform, Var

Atom = Var | Path
_REQUIRED: Any = object()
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
# Parameters that mean the same to every primitive that has them, and nothing to pallint.
_HINTS = "_unsafe_no_write_effect accuracy name optimized out_sharding sharding weak_type"


class Row(NamedTuple):
    """What a primitive means. It must take every operand, and read or ignore every parameter."""

    decode: Callable[["Equation"], Sequence[Atom] | None]  # returns any results that it has made
    ignores: str = ""  # parameters, with spaces between


class Decoder:
    """One for each launch."""

    def __init__(self, rows: Mapping[str, Row], otherwise: Callable[["Equation"], Op]) -> None:
        self._rows, self._otherwise = rows, otherwise
        self.may_run_inline_code = True
        self.variable_of: Callable[[Any], str | None] = lambda aval: None
        self.unknown: list[ops.Undecoded] = []
        self._unions: dict[Ref, Any] = {}  # their types
        self.variables: list[Var | Ref] = []  # by slot
        self.shared: dict[object, Ref] = {}  # the refs that last for the whole launch
        self.program_axes: tuple[AxisKey, ...] = ()  # as `program_id` counts them
        self.pipeline_step: Sequence[Var] = ()  # what `program_id` means instead, if anything
        self.pipeline_grid: Sequence[Var] = ()  # and `num_programs`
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
        self.variables.append(var := Var(len(self.variables), shape, dtype, storage=dtype))
        return var

    def like(self, aval: Any) -> Var:
        var = self.var(tuple(getattr(aval, "shape", ())), jaxprs.plain_dtype(aval))
        var.storage = jaxprs.storage_dtype(aval)
        return var

    def ref(self, name: str, role: Role, aval: Any) -> Ref:
        if not name.isidentifier():
            name = self.variable_of(aval) or name
        self.variables.append(ref := jaxprs.new_ref(len(self.variables), name, role, aval))
        if unions.is_union(aval):
            self._unions[ref] = aval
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
        if var.dtype is not None and not isinstance(value, jax.core.Tracer):
            array = np.asarray(value).astype(var.dtype)
            var.constant = int(array) if var.is_integer and not var.shape else array
        return var

    def inline_call(self, e: "Equation", jaxpr: Any) -> list[Atom]:
        """Inlines a call. JAX's own functions are traced once, so they get this call's line."""
        outer = self.call_site
        if outer is None and jaxprs.function_of(jaxpr)[1] is None and not jaxpr.effects:
            self.call_site = e.provenance
        results, self.call_site = self.inline(jaxpr, e.take()), outer
        return results

    def inline(self, jaxpr: Any, arguments: Sequence[Atom]) -> list[Atom]:
        """Adds a jaxpr's equations to the body in progress, and returns its results."""
        # Constants come first, and only some bodies are passed theirs.
        if len(arguments) not in (len(jaxprs.binders(jaxpr)), len(jaxprs.opened(jaxpr).invars)):
            raise ValueError("its body takes another number of operands")
        known = dict(zip(reversed(jaxprs.binders(jaxpr)), reversed(arguments), strict=False))
        constants = zip(jaxprs.binders(jaxpr), getattr(jaxpr, "consts", ()), strict=False)
        known |= {v: self._constant(c, v.aval) for v, c in constants if v not in known}

        def atom(each: Any) -> Atom:
            if isinstance(each, Literal):
                return self._constant(each.val, each.aval)
            return known[each] if each in known else self.like(each.aval)

        jaxpr = jaxprs.opened(jaxpr)
        used = {id(var) for eqn in jaxpr.eqns for var in eqn.invars} | {*map(id, jaxpr.outvars)}
        for eqn in jaxpr.eqns:
            is_used = any(id(var) in used for var in eqn.outvars)
            results = self._decode(eqn, [atom(each) for each in eqn.invars], is_used)
            known.update(zip(eqn.outvars, results, strict=False))
        return [atom(each) for each in jaxpr.outvars]

    def _decode(self, eqn: Any, operands: list[Atom], is_used: bool) -> Sequence[Atom]:
        """Returns an equation's results. One that its row does not fit is recorded as unknown."""
        e = Equation(self, eqn, operands, is_used)
        body, length, call_site = self.ops, len(self.ops), self.call_site
        reason = f"pallint does not know the primitive `{e.name}`"
        if row := self._rows.get(e.name):
            try:
                results = row.decode(e) or e.results
                if not (misfit := e.misfit(row)):
                    return results
            except Exception as error:
                misfit = f"form ({error_text(error)})"
            reason = f"pallint does not know `{e.name}` with this {misfit}"
        self.ops, self.call_site = body, call_site
        del body[length:]
        e = Equation(self, eqn, operands, is_used)
        self.unknown.append(ops.Undecoded(self._otherwise(e), reason))
        return e.results

    def body(
        self, fill: Callable[[], Sequence[Atom] | None], parameters: Sequence[Var] = ()
    ) -> Body:
        outer, self.ops = self.ops, []
        results = fill() or ()
        inner, self.ops = self.ops, outer
        return Body(tuple(parameters), tuple(inner), variables_in(results))

    def path(self, ref: Any, transforms: Iterable[Any] | None = ()) -> Path:
        """Returns the path for a path, or for one of JAX's transformed refs around paths."""
        if not isinstance(ref, Path) and isinstance(ref.ref, Sequence):
            choices = tuple(map(self.path, ref.ref))
            ref = Path(choices[0].ref, (), (self.number(ref.transforms[0].idx), choices))
        elif not isinstance(ref, Path):
            ref = self.path(ref.ref, ref.transforms)
        path: Path = ref
        for transform in transforms or ():
            last = path.transforms[-1] if path.transforms else ops.Member(path.ref, 0)
            whole = last.ref if isinstance(last, ops.Member) else None
            if type(transform).__name__ == "ExpandLeadingBatchDimensionsTransform" and whole:
                path = path.then(*_unbatched(whole.shape, tuple(transform.batch_shape)))
            elif type(transform).__name__ not in _LAYOUTS:
                path = path.then(self._transform(transform, path))
            elif whole:
                if self._shows_tiling_late:
                    self.untile(whole, transform)
                if hasattr(transform, "swizzle") or len(getattr(transform, "tiling", ())) > 1:
                    whole.layout = whole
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
                dtype = np.dtype(transform.dtype)
                return ops.Bitcast(jaxprs.item_bits(dtype), dtype)
            case "TransposeTransform" | "TransposeRef" | "RefTransposer":
                return ops.Transpose(tuple(transform.permutation))
            case "PeerMemRef":
                return self.peer(transform.device_id, transform.device_id_type)
            case "ClusterRefTransform":
                return self.peer(dict(zip(transform.dims, transform.idxs, strict=True)))
            case "MulticastRef":
                return ops.Everyone(jaxprs.axis_names(transform.collective_axes))
            case "ExtractAliasedRef":
                return self._member(path.ref, transform)
        return ops.Unmodelled(type(transform).__name__)

    def _member(self, union: Ref, transform: Any) -> ops.Member:
        aval, start = unions.member(self._unions[union], transform)
        key = union, getattr(transform, "alias_group_idx", None), start, aval.shape, aval.dtype
        if key not in self.shared:
            member = self.shared[key] = self.ref(union.name, "scratch", aval)
            member.space, member.declared = union.space, union.declared
            if union.space == "tmem":
                member.spacing = 32 // member.bits // getattr(aval.layout, "vector_length", 1) or 1
            is_plain = union.space == "smem" or (union.space, aval.shape[:-1]) == ("tmem", (128,))
            member.layout = (
                None if is_plain and member.spacing == 1 and not union.layout else member
            )
        return ops.Member(self.shared[key], start)

    def _index(self, index: Any, size: Any) -> Var | ops.Span | ops.Listed:
        if type(index).__name__ == "Slice":
            return ops.Span(
                self._scalar(self.number(index.start)), self.number(index.size), index.stride
            )
        if type(index).__name__ == "Indices":
            values = index.values if isinstance(index.values, Var) else self.path(index.values)
            return ops.Listed(values, index.ignored_value)
        if not isinstance(index, Var | int | np.integer):
            return ops.Listed(self.path(index), None)
        var = self.number(index)
        if isinstance(var.constant, int) and var.constant < 0 and isinstance(size, int):
            return self.number(var.constant + size)  # as the author reads `ref[-1]`
        return var

    def _scalar(self, var: Var) -> Var:
        """Triton takes an array of one element for the start of a slice."""
        if not var.shape or math.prod(var.shape) != 1:
            return var
        scalar = self.var((), var.dtype)
        action = ops.Compute("reshape", (var,), bind=lambda array: [array.reshape(())])
        made_at = var.maker.find_provenance if var.maker else partial(ops.Provenance, (), None)
        scalar.maker = ops.Op("reshape", action, (scalar,), made_at)
        self.ops.append(scalar.maker)
        return scalar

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


def _unbatched(stored: Shape, batch: Shape) -> tuple[Transform, ...]:
    """Returns the transforms that give a batch of matrices, which TMEM holds side by side."""
    order = (*range(1, len(batch) + 1), 0, len(batch) + 1)
    return ops.Reshape((stored[0], *batch, stored[1] // math.prod(batch))), ops.Transpose(order)


def variables_in(atoms: Iterable[object]) -> tuple[Var, ...]:
    return tuple(atom for atom in atoms if isinstance(atom, Var))


class Equation:
    """One equation, as a row sees it. It keeps count of what the row has looked at."""

    def __init__(self, decoder: Decoder, eqn: Any, operands: list[Any], is_used: bool) -> None:
        self.decoder, self.eqn, self.is_used = decoder, eqn, is_used
        self.name: str = eqn.primitive.name.removesuffix("_p")
        self.provenance = decoder.call_site or partial(jaxprs.provenance, eqn.source_info)
        self.results: list[Atom] = [
            Path(decoder.ref("a ref", "scratch", var.aval))
            if is_ref(var.aval)
            else decoder.like(var.aval)
            for var in eqn.outvars
        ]
        self._untaken, self._unread = list(operands), set(eqn.params)

    def take(self, count: int | None = None) -> list[Any]:
        """Returns the next operands: this many, or all that are left."""
        if count is not None and count > len(self._untaken):
            raise ValueError("too few operands")
        taken, self._untaken[:count] = self._untaken[:count], []
        return taken

    def last_if(self, flag: str) -> Any:
        """Returns the last operand, if a parameter says that there is such a one."""
        return self._untaken.pop() if self.param(flag, False) else None

    def param(self, name: str, default: Any = _REQUIRED) -> Any:
        """Returns a parameter. The default is for releases that lack it."""
        self._unread.discard(name)
        return self.eqn.params[name] if default is _REQUIRED else self.eqn.params.get(name, default)

    def has(self, name: str) -> bool:
        return name in self.eqn.params

    def params(self) -> dict[str, Any]:
        """Returns all parameters but the hints, without counting them as read."""
        hints = _HINTS.split()
        return {name: each for name, each in self.eqn.params.items() if name not in hints}

    def misfit(self, row: Row) -> str | None:
        """Returns what the row has left unaccounted for, if anything."""
        if self._unread and (unread := self._unread - {*f"{row.ignores} {_HINTS}".split()}):
            return f"parameter: `{min(unread)}`"
        return "number of operands" if self._untaken else None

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

    def predicated(self, *actions: Action) -> None:
        self.when(self.last_if("has_user_predicate"), *actions)

    def number(self, name: str) -> Var:
        """Returns a parameter that older releases pass as an operand."""
        return self.decoder.number(self.param(name) if self.has(name) else self.take(1)[0])

    def unflattened(self, tree: str) -> list[Any]:
        return list(self.param(tree).unflatten(self.take()))

    def transformed(self, refs: Sequence[Any], *trees: str) -> list[Any]:
        """Returns each ref under the transforms of its tree, whose leaves are the next operands."""
        found = []
        for ref, name in zip(refs, trees, strict=True):
            tree = self.param(name, None) if ref is None else self.param(name)
            is_transformed = tree is not None and isinstance(ref, Path)
            transforms = tree.unflatten(self.take(tree.num_leaves)) if is_transformed else ()
            found.append(self.decoder.path(ref, transforms) if isinstance(ref, Path) else ref)
        return found
