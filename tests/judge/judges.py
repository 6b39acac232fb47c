"""The judges that a fixture can name. They run in the process that `JudgeProcess` starts."""

import contextlib
import inspect
import os
import runpy

import jax

from tests.judge.compiling import compile_for_chip
from tests.judge.lowering import lower, trace


def rejection(build, fixture):
    try:
        build(runpy.run_path(str(fixture.path))["main"], fixture.target, fixture.chip)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def by_lowering(fixture):
    return rejection(lower, fixture)


def by_compiling(fixture):
    return rejection(compile_for_chip, fixture)


def by_simulating(fixture):
    from tests.judge.simulating import simulate  # older releases can still judge by lowering

    program = runpy.run_path(str(fixture.path))
    # A program that does not even lower shows nothing about its results.
    if "InterpretParams" not in fixture.text:
        lower(program["main"], fixture.target, fixture.chip)
    return simulate(program["main"], program["expected"](), fixture.target, fixture.chip)


def by_asking(fixture):
    program = runpy.run_path(str(fixture.path))
    as_meant, evidence = program["as_meant"], {}
    if "jaxpr" in inspect.signature(as_meant).parameters:
        lower(program["main"], fixture.target, fixture.chip)
        evidence["jaxpr"] = trace(program["main"], fixture.target, fixture.chip).jaxpr
    return None if as_meant(**evidence) else "JAX did not do what the author meant."


def by_argument(fixture):
    """JAX can show only that the program is valid. The verdict rests on the fixture's source."""
    lower(runpy.run_path(str(fixture.path))["main"], fixture.target, fixture.chip)


JUDGES = {
    "lower": by_lowering,
    "compile": by_compiling,
    "simulate": by_simulating,
    "custom": by_asking,
    "argued": by_argument,
}


@contextlib.contextmanager
def settings_restored():
    config, environment = dict(jax.config.values), dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(environment)
        for name, value in jax.config.values.items():
            if name in config and config[name] != value:
                jax.config.update(name, config[name])


def complaint(fixture):
    """What JAX holds against a fixture, or None. Raises if the fixture cannot be judged."""
    with settings_restored():
        return JUDGES[fixture.judge](fixture)
