"""The table of operations that backends lack, held against the installed JAX."""

import pkgutil
import re
import tomllib
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.catalog import RULES_FOLDER
from pallint.catalog.rules import rule
from pallint.target import BACKENDS, in_range
from tests.judge.lowering import lower
from tests.releases import INSTALLED_BACKENDS, JAX_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TABLE = (RULES_FOLDER / "unsupported-operations.toml").read_text(encoding="utf-8")
OPERATIONS = tomllib.loads(TABLE)["operation"]
OPERAND = jax.ShapeDtypeStruct((64, 64), jnp.float32)
LAUNCHERS = {
    "tpu": partial(pl.pallas_call, compiler_params=pltpu.CompilerParams()),
    "triton": lambda *given: pl.pallas_call(*given, compiler_params=triton_params()),
    "mosaic-gpu": lambda kernel, output: plgpu.kernel(kernel, out_type=output),
}


def triton_params():
    return pkgutil.resolve_name("jax.experimental.pallas.triton.CompilerParams")()


def is_lacking(operation, backend):
    if backend not in operation["lacking"]:
        return False
    return in_range(JAX_VERSION, operation["lacking"][backend])


def as_method(name):
    return lambda value, *args, **kwargs: getattr(value, name)(*args, **kwargs)


def spellings(operation):
    """The probe as a function of `x` and `x_ref`, once for each way to write the operation."""
    if "form" in operation:
        return {operation["form"]: eval(f"lambda x, x_ref: {operation['probe']}")}
    calls = {name: pkgutil.resolve_name(name) for name in operation["calls"]}
    calls |= {name: as_method(name) for name in operation.get("methods", ())}
    probe = "lambda x, x_ref: call" + operation["probe"].removeprefix(operation["calls"][0])
    return {name: eval(probe, {"jax": jax, "call": call}) for name, call in calls.items()}


def complaint(probe, backend):
    """JAX's error for a kernel that stores the probe's result, or None."""

    def result(x, x_ref):
        first = jax.tree.leaves(probe(x, x_ref))[0]
        # Keys and complex numbers must not fail merely for want of an output of their type.
        if jnp.issubdtype(first.dtype, jax.dtypes.prng_key):
            return jax.random.key_data(first)
        return first.real if jnp.iscomplexobj(first) else first

    def kernel(x_ref, o_ref):
        o_ref[...] = result(x_ref[...], x_ref)

    # Outside the `try`: a probe that is not valid JAX confirms nothing.
    launch = LAUNCHERS[backend](kernel, jax.eval_shape(result, OPERAND, OPERAND))
    try:
        lower(lambda: launch(jnp.ones_like(OPERAND)), backend)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def cases(lacking):
    return [
        pytest.param(operation, backend, id=f"{operation['name']}-{backend}")
        for operation in OPERATIONS
        for backend in INSTALLED_BACKENDS
        if is_lacking(operation, backend) == lacking
        and backend not in operation.get("sometimes", ())
    ]


REWRITTEN = [
    case
    for case in cases(lacking=True)
    if "rewrite" in case.values[0] and case.values[1] not in case.values[0].get("workaround_on", ())
]


@pytest.mark.parametrize("backend", INSTALLED_BACKENDS)
def test_the_probing_kernel_itself_lowers(backend):
    assert complaint(lambda x, x_ref: x + 1, backend) is None


@pytest.mark.parametrize(("operation", "backend"), cases(lacking=True))
def test_lacking_operation_is_rejected(operation, backend):
    patterns = [*rule("unsupported-primitive").all_messages, operation.get("error")]
    explained = re.compile("|".join(filter(None, patterns)), re.S)
    for name, probe in spellings(operation).items():
        with jax.enable_x64(operation.get("x64", False)):
            error = complaint(probe, backend)
        assert error is not None, name
        # Mosaic GPU often stumbles over a layout before it reaches the operation.
        assert backend == "mosaic-gpu" or explained.search(error), (name, error)


@pytest.mark.parametrize(("operation", "backend"), cases(lacking=False))
def test_other_backends_lower_the_operation(operation, backend):
    for name, probe in spellings(operation).items():
        with jax.enable_x64(operation.get("x64", False)):
            error = complaint(probe, backend)
        assert error is None, (name, error)


@pytest.mark.parametrize(("operation", "backend"), REWRITTEN)
def test_the_workaround_lowers(operation, backend):
    modules = {"jax": jax, "jnp": jnp, "lax": jax.lax, "pl": pl}
    assert complaint(eval(f"lambda x, x_ref: {operation['rewrite']}", modules), backend) is None


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation["name"])
def test_entry_is_well_formed(operation):
    assert ("form" in operation) != ("calls" in operation)
    assert operation["workaround"].endswith(".")
    assert set(operation["lacking"]) <= set(BACKENDS) - set(operation.get("sometimes", ()))
    for versions in operation["lacking"].values():
        assert re.fullmatch(r"((>=|<)\d+\.\d+\.\d+)?", versions)
