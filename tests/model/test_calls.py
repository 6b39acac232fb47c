"""A rule sees each call that it asks for, and can ask for its arguments by name."""

import inspect
import pkgutil

import jax
import pytest

from pallint.catalog.pallas import KERNELS, MODULES, PIPELINES, kernel_operations, qualified_name
from pallint.catalog.surface import surface
from pallint.checks.runner import declared_calls, static_checks
from pallint.model.build import build_model
from pallint.model.model import Model
from pallint.model.signatures import parameters_of
from pallint.model.values import int_of
from pallint.names.canonical import canonical, is_pallas
from pallint.source.text import Source
from pallint.target import NEWEST_JAX, Target, parse_version
from tests.reading import FILENAME, program

ROLL = "def kernel(x_ref, y_ref):\n    y_ref[...] = {}(x_ref[...], 3, 0)\n"


def model_of(text, *calls):
    return build_model(Source(FILENAME, text), Target(), frozenset(calls))


@pytest.mark.parametrize(
    ("imports", "roll"),
    [
        ("from jax.experimental.pallas import tpu as pltpu", "pltpu.roll"),
        ("import jax.experimental.pallas.tpu as mosaic", "mosaic.roll"),
        ("import jax.pallas.tpu", "jax.pallas.tpu.roll"),
        ("from jax.experimental.pallas.tpu import (\n    roll as rotate,\n)", "rotate"),
    ],
)
def test_an_operation_is_seen_in_a_kernel_that_nothing_launches(imports, roll):
    (call,) = model_of(f"{imports}\n{ROLL.format(roll)}").calls("pltpu.roll")
    assert int_of(call.value("shift")) == 3


def test_host_code_is_evaluated_only_for_a_declared_call():
    text = program("def mode():\n    return pl.Buffered(3)\n")
    assert list(model_of(text).calls("pl.Buffered")) == []
    (call,) = model_of(text, "pl.Buffered").calls("pl.Buffered")
    assert int_of(call.value("buffer_count")) == 3


def test_the_rules_declare_each_call_that_they_ask_for_and_host_code_can_make():
    asked = set()

    class Listening(Model):
        def calls(self, *names):
            asked.update(filter(is_pallas, names))
            return super().calls(*names)

    model = Listening(**vars(model_of(program("pl.pallas_call(kernel, x)(x)"))))
    for check in static_checks().values():
        list(check(model))
    assert "pl.CostEstimate" in asked
    undeclared = asked - declared_calls() - {*KERNELS, *PIPELINES}
    assert {
        name for name in undeclared if name.rpartition(".")[2] not in kernel_operations()
    } == set()


@pytest.mark.skipif(
    parse_version(jax.__version__) != NEWEST_JAX, reason="the catalog has the newest order"
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("module", [each for each in MODULES if each != "pltriton"])
def test_parameters_have_the_positions_that_the_installed_jax_gives_them(module):
    installed, wrong = pkgutil.resolve_name(qualified_name(module)), []
    for word in surface().members(module):
        function = getattr(installed, word, None)
        if inspect.isfunction(function):
            parameters = inspect.signature(function).parameters.values()
            actual = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
            ours = parameters_of(canonical(qualified_name(f"{module}.{word}")))
            wrong += [(word, a) for a, b in zip(actual, ours, strict=False) if a != b]
    assert wrong == []
