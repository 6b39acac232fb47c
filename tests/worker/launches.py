"""Captures launches in this process, as the worker would hand them to the proofs."""

import jax

from pallint.target import Target
from pallint.trace.files import Files
from pallint.trace.findings.collect import Collector
from pallint.trace.plan.outlines import Outlines
from pallint.worker.compat.equations import inner_jaxprs
from pallint.worker.compat.jaxprs import provenance
from pallint.worker.proofs import prove
from pallint.worker.protocol import CapturedLaunch, Context, FoundProblem, Location
from tests.judge.lowering import chip_for, pretend_device
from tests.releases import JAX_VERSION

NOWHERE = Location("", 1)


def launch_equations(jaxpr, site=NOWHERE, mesh=None):
    """Each launch, with the innermost line of the test that leads to it."""
    for eqn in jaxpr.eqns:
        here = next(iter(provenance(eqn.source_info).frames), site)
        if eqn.primitive.name in ("pallas_call", "mpmd_map"):
            yield eqn, here, mesh
        else:
            for inner in inner_jaxprs(eqn):
                yield from launch_equations(inner, here, eqn.params.get("mesh", mesh))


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
            mesh,
        )
        for eqn, site, mesh in launch_equations(jaxpr)
    ]


def problems_of(function, *arguments, **options):
    launches = capture(function, *arguments, **options)
    assert launches
    return [problem for launch in launches for problem in prove(launch)]


def told(problem):
    """All that a problem says, but for its related places."""
    return " | ".join(filter(None, [problem.message, problem.label, *problem.notes, problem.help]))


def rows_of(problem, site):
    """The lines that a problem's finding shows, leaving out places too wide to locate anything."""
    collector = Collector(Outlines(Files(), Target(None, (), JAX_VERSION)))
    collector.add_problem(FoundProblem(problem, Context(site)))
    spans = [place.span for place in collector.findings(())[0].briefly().places]
    return {
        row
        for start, end in spans
        if end.row - start.row < 6
        for row in range(start.row, end.row + 1)
    }
