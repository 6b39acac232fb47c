"""Runs a function in this process, with the data run in place of each of its launches."""

import jax
import numpy as np
from jax.extend.core import Literal

from pallint.worker.compat.equations import inner_jaxprs, walk
from pallint.worker.data import simulate
from pallint.worker.protocol import CapturedLaunch
from tests.judge.lowering import chip_for, pretend_device
from tests.worker.launches import NOWHERE

LAUNCHES = ("pallas_call", "mpmd_map")


def captured(eqn, values, target="tpu", chip=None):
    avals = [atom.aval for atom in eqn.invars]
    facts = chip_for(target, chip)._asdict()
    arrays = list(map(np.asarray, values))
    return CapturedLaunch(eqn.primitive, dict(eqn.params), avals, target, facts, NOWHERE, arrays)


def evaluate(jaxpr, arguments, launch):
    """`launch` gets the equation of each launch and its operands, and returns its results."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], arguments, strict=True))

    def read(atom):
        return atom.val if isinstance(atom, Literal) else known[atom]

    for eqn in jaxpr.eqns:
        operands, inner = list(map(read, eqn.invars)), inner_jaxprs(eqn)
        if eqn.primitive.name in LAUNCHES:
            results = launch(eqn, operands)
        elif any(each.primitive.name in LAUNCHES for body in inner for each in walk(body)):
            body = eqn.params.get("jaxpr") or eqn.params.get("call_jaxpr")
            results = evaluate(inner[0], [*getattr(body, "consts", ()), *operands], launch)
        else:
            results = jax.core.eval_jaxpr(
                jaxpr.replace(constvars=[], invars=inputs(eqn), outvars=eqn.outvars, eqns=[eqn]),
                [],
                *map(read, inputs(eqn)),
            )
        known.update(zip(eqn.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def inputs(eqn):
    return list(dict.fromkeys(atom for atom in eqn.invars if not isinstance(atom, Literal)))


def computed(function, *arguments, target="tpu", chip=None):
    def launch(eqn, operands):
        simulation = simulate(captured(eqn, operands, target, chip), [], None)
        assert simulation.results is not None, simulation.problems
        return [each[0] for each in simulation.results]

    with pretend_device(target, chip):
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    results = evaluate(closed.jaxpr, [*closed.consts, *arguments], launch)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
