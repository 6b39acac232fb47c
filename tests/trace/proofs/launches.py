"""Captures launches in this process, as the worker would hand them to the proofs."""

import jax

from pallint.worker.compat.equations import inner_jaxprs
from pallint.worker.proofs import prove
from pallint.worker.proofs.jaxprs import user_locations
from pallint.worker.protocol import CapturedLaunch, Location
from tests.judge.lowering import chip_for, pretend_device

NOWHERE = Location("", 1)


def launch_equations(jaxpr, site=NOWHERE):
    """Each launch, with the innermost line of the test that leads to it."""
    for eqn in jaxpr.eqns:
        here = next(iter(user_locations(eqn.source_info)), site)
        if eqn.primitive.name in ("pallas_call", "mpmd_map"):
            yield eqn, here
        else:
            for inner in inner_jaxprs(eqn):
                yield from launch_equations(inner, here)


def capture(function, *arguments, target="tpu", chip=None, values=()):
    with pretend_device(target, chip):
        jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    return [
        CapturedLaunch(
            eqn.primitive,
            dict(eqn.params),
            [atom.aval for atom in eqn.invars],
            target,
            chip_for(target, chip)._asdict(),
            site,
            list(values),
        )
        for eqn, site in launch_equations(jaxpr)
    ]


def problems_of(function, *arguments, **options):
    launches = capture(function, *arguments, **options)
    assert launches
    return [problem for launch in launches for problem in prove(launch)]


def rows_of(problem):
    """The lines that a problem points at, leaving out places too wide to locate anything."""
    places = [place for _, place in problem.places if isinstance(place, Location)]
    spans = [range(p.row, (p.end_row or p.row) + 1) for p in places if p]
    return {row for span in spans if len(span) <= 6 for row in span}
