"""Equations, each with the path of conditions, loops and calls that leads to it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ...compat.equations import inner_jaxprs, is_ref
from ...protocol import Location
from .. import jaxprs
from ..arithmetic import Array, constant
from ..places import Related

_GUARDS = {"cond": "under this condition", "scan": "in this loop", "while": "in this loop"}
_MOST_DEFINITIONS = 3


class Value(NamedTuple):
    """What is known of an array. Both arrays have length 1 where they are uniform."""

    data: Array | None = None
    garbage: Array | None = None  # for each element: 0, or the number of its origin
    sources: int = 0  # the ledger's tokens that it may depend on


UNKNOWN = Value()


class Body:
    def __init__(self, jaxpr: Any, parent: "Op | None") -> None:
        self.jaxpr, self.parent = jaxpr, parent
        self.binders = jaxprs.binders(jaxpr)
        self.ops = [Op(eqn, self) for eqn in jaxpr.eqns]
        self.results = [_operand(atom) for atom in jaxpr.outvars]

    @cached_property
    def used(self) -> set[Any]:
        atoms = [*self.results, *(atom for op in self.ops for atom in op.operands)]
        return {atom for atom in atoms if not isinstance(atom, Value)}

    @cached_property
    def _makers(self) -> dict[Any, "Op"]:
        return {var: op for op in self.ops for var in op.eqn.outvars}

    def maker(self, atom: Any) -> "Op | None":
        """The equation that computes a variable, here or in a body around this one."""
        if jaxprs.is_literal(atom):
            return None
        if atom in self._makers or self.parent is None:
            return self._makers.get(atom)
        passed = zip(reversed(self.binders), reversed(self.parent.eqn.invars), strict=False)
        outer = next((given for binder, given in passed if binder is atom), None)
        return None if outer is None else self.parent.body.maker(outer)

    @cached_property
    def changed(self) -> list[int]:
        """The refs that it does more with than load, as positions from the end of its arguments."""
        touched = {id(atom) for op in self.ops for atom in op.changed}
        return [
            position - len(self.binders)
            for position, var in enumerate(self.binders)
            if id(var) in touched and is_ref(var.aval)
        ]


def _operand(atom: Any) -> Any:
    return Value(constant(atom.val, atom.aval)) if jaxprs.is_literal(atom) else atom


def _is_negative(operand: Any) -> bool:
    data = operand.data if isinstance(operand, Value) else None
    return data is not None and data.dtype.kind == "i" and bool((data < 0).all())


class Op:
    def __init__(self, eqn: Any, body: Body) -> None:
        self.eqn, self.body = eqn, body
        self.name: str = eqn.primitive.name.removesuffix("_p")
        self.params: dict[str, Any] = eqn.params
        self.operands = [_operand(atom) for atom in eqn.invars]
        self.has_refs = any(is_ref(v.aval) for v in (*eqn.invars, *eqn.outvars))
        if self.has_refs and not inner_jaxprs(eqn):
            # `ref[-1]` counts from the end in some of JAX's interpreters and not in others.
            self.operands = [UNKNOWN if _is_negative(each) else each for each in self.operands]

    @cached_property
    def bodies(self) -> list[Body]:
        return [Body(jaxpr, self) for jaxpr in inner_jaxprs(self.eqn)]

    def inner(self, parameter: str) -> Body:
        jaxpr = jaxprs.opened(self.params[parameter])
        return next(body for body in self.bodies if body.jaxpr is jaxpr)

    @property
    def changed(self) -> list[Any]:
        if self.name in ("cond", "scan"):
            return [self.eqn.invars[position] for body in self.bodies for position in body.changed]
        return [] if self.name in ("get", "masked_load") else list(self.eqn.invars)

    @cached_property
    def is_used(self) -> bool:
        return any(var in self.body.used for var in self.eqn.outvars)

    @cached_property
    def is_only_carried(self) -> bool:
        """Whether nothing uses its result before the next iteration of a loop."""
        operands = (atom for op in self.body.ops for atom in op.eqn.invars)
        is_used_here = any(atom is result for atom in operands for result in self.eqn.outvars)
        in_loop = self.loop is not None and self.loop is self.body.parent
        return in_loop and not is_used_here and self.is_used

    @cached_property
    def in_pipeline(self) -> bool:
        return jaxprs.made_by_pipeline(self.eqn.source_info)

    @cached_property
    def frames(self) -> list[Location]:
        own = jaxprs.user_locations(self.eqn.source_info)
        return own or (self.body.parent.frames if self.body.parent else [])

    @property
    def location(self) -> Location | None:
        return self.frames[0] if self.frames else None

    @cached_property
    def loop(self) -> "Op | None":
        """The innermost loop around it."""
        parent = self.body.parent
        return parent if parent is None or parent.name in ("scan", "while") else parent.loop

    def at(self, label: str) -> list[Related]:
        """The op's line, and the line that calls the function that it is in."""
        return list(zip((label, "called from here"), self.frames, strict=False))

    def context(self) -> list[Related]:
        """What decides whether it runs and where it reaches: indices, masks, conditions, loops."""
        found = self.definitions()
        op = self.body.parent
        while op is not None:
            if op.name in _GUARDS and not op.in_pipeline:
                found += [(_GUARDS[op.name], op.location), *op.definitions()]
            op = op.body.parent
        return found

    def definitions(self) -> list[Related]:
        """The lines on which its integer and boolean operands are computed."""
        lines: dict[int, Related] = {}
        for maker in self._integer_makers():
            if maker.location and self.location and maker.location.row != self.location.row:
                lines.setdefault(maker.location.row, ("computed from this", maker.location))
            if len(lines) == _MOST_DEFINITIONS:
                break
        return list(lines.values())

    def _integer_makers(self) -> Iterator["Op"]:
        queue = [self]
        for op in queue:
            for atom in op.eqn.invars[:1] if op.name == "cond" else op.eqn.invars:
                is_integer = getattr(atom.aval.dtype, "kind", "") in ("b", "i", "u")
                maker = op.body.maker(atom) if is_integer else None
                if maker and maker not in queue and not maker.in_pipeline and len(queue) < 200:
                    queue.append(maker)
                    if maker.name not in ("program_id", "axis_index"):
                        yield maker
