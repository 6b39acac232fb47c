"""Writes a witness as a pytest test that needs no pallint, for the author to run on a chip."""

import ast
import builtins
import os
import re
from collections.abc import Iterable, Iterator
from importlib import resources

from pallint.trace.plan.entries import Entry
from pallint.trace.sweep.tally import Tally
from pallint.worker.entry_syntax import ARRAY, dtype_named, parse, parse_equals, with_arrays
from pallint.worker.protocol import Variant, Witness

_HEAD = '''"""Inputs on which pallint found a kernel to differ from its reference.

Run pytest in the folder where pallint ran. `pytest --pallint` needs no chip.
"""

import contextlib
import importlib
import inspect
import itertools
import math
import pkgutil
import runpy
import sys
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
'''
_HELPERS = '''
def arrays(kind):
    """Returns a function that makes the operands, in the order in which they are written."""
    seeds = itertools.count()

    def array(dtype, shape):
        if dtype == "key":
            return jax.random.split(jax.random.key(0), shape) if shape else jax.random.key(0)
        return jnp.asarray(sample(kind, next(seeds), getattr(jnp, dtype), shape))

    return array


def load(folder, name):
    sys.path[:0] = [folder, "."]
    return importlib.import_module(name)


def arguments(*args, **kwargs):
    return args, kwargs


def call(function, args, kwargs):
    """Calls it without the keywords that it does not take."""
    known = inspect.signature(function).parameters if kwargs else {}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    return function(*args, **{k: v for k, v in kwargs.items() if takes_any or k in known})


def outputs(function, given, part=None, gradients=(), on_mesh=False):
    """Returns the gradients for the arrays with these numbers, and then the result's leaves."""
    leaves, structure = jax.tree.flatten(given)
    is_float = lambda x: jnp.issubdtype(x.dtype, jnp.inexact)
    placed = {at: x for at, x in enumerate(leaves) if isinstance(x, jax.Array)}
    data = [at for at, x in placed.items() if is_float(x) or x.dtype.itemsize == 1]
    varied = [data[at] for at in gradients]
    meshes = [x.sharding.mesh for x in placed.values() if hasattr(x.sharding, "mesh")]
    if not on_mesh:
        leaves = [jnp.asarray(np.asarray(x)) if at in data else x for at, x in enumerate(leaves)]

    def run(*values):
        changed = dict(zip(varied, values))
        args, kwargs = structure.unflatten(changed.get(at, x) for at, x in enumerate(leaves))
        result = call(function, args, kwargs)
        if part:
            takes_more = len(inspect.signature(part).parameters) > 1
            result = call(part, (result, *args), kwargs) if takes_more else part(result)
        return [x for x in jax.tree.leaves(result) if not varied or is_float(x)]

    with jax.set_mesh(meshes[0]) if meshes and on_mesh else contextlib.nullcontext():
        results, pull = jax.vjp(run, *(leaves[at] for at in varied)) if varied else (run(), None)
        if pull:
            seeded = enumerate(results, COTANGENT_SEED)
            made = [jnp.zeros_like(x) + sample("normal", n, x.dtype, x.shape) for n, x in seeded]
            results = [*pull(made), *results]
    return [np.asarray(x).astype(complex if np.iscomplexobj(x) else float) for x in results]
'''
_TEST = """
def test_{name}():
    module, array = load({folder!r}, {module!r}), arrays({data!r})
    given = {arguments}
    with jax.default_matmul_precision("highest"):
        expected = outputs({reference}, given{terms}{mesh})[{leaf}]
{indent}    actual = outputs({function}, given{terms}, on_mesh=True)[{leaf}]
    rtol, atol = {rtol:.3g}, {atol:.3g}
    np.testing.assert_allclose(actual, expected, rtol, atol, err_msg={label!r})
"""
_SPREAD = """\
    errors = np.abs(actual - expected) / (atol + rtol * np.abs(expected))
    assert np.sqrt(np.mean(errors**2)) <= {:.3g}
"""
_IN_THE_TEST = {"jax", "jnp", "np", "math", "itertools", *vars(builtins)}


def tests_of(tally: Tally) -> Iterator[str]:
    for result, witness in tally.witnesses():
        yield source_of_test(tally.entry, result.variant, witness)


def module_of_tests(tests: Iterable[str]) -> str:
    samples = resources.files("pallint.worker").joinpath("references", "samples.py")
    source = samples.read_text(encoding="utf-8")
    numbered = (t.replace("():", f"_{n}():", 1) for n, t in enumerate(tests, 1))
    return "\n".join([_HEAD, source[source.index("COTANGENT_SEED") :], _HELPERS, *numbered])


def source_of_test(entry: Entry, variant: Variant, witness: Witness) -> str:
    call, equals = parse(variant.call), parse_equals(variant.equals or "")
    assert isinstance(call, ast.Call)
    terms = [f", part={_spelt(each.value)}" for each in equals.keywords if each.arg == "part"]
    terms += [f", gradients={witness.gradients}"] * bool(witness.gradients)
    given = _spelt(ast.Call(ast.Name("dict"), call.args, call.keywords)).removeprefix("dict")
    text = _TEST.format(
        name=re.sub(r"\W", "_", ast.unparse(call.func)),
        folder=os.path.relpath(entry.module.import_root),
        module=entry.module.name,
        arguments=f"arguments{given}",
        terms="".join(terms),
        reference=_reference(equals.args[0]),
        mesh=", on_mesh=True" * witness.reference_needs_mesh,
        function=f"module.{ast.unparse(call.func)}",
        # A chip refuses the highest precision for narrow factors, and else rounds without it.
        indent="" if witness.has_narrow_factors else "    ",
        **vars(witness),
    )
    return text + ("" if witness.spread is None else _SPREAD.format(witness.spread))


def _reference(written: ast.expr) -> str:
    if not isinstance(written, ast.Constant):
        return _spelt(written)
    path, _, name = str(written.value).rpartition(":")
    if path.endswith(".py"):
        return f"types.SimpleNamespace(**runpy.run_path({path!r})).{name}"
    return f"pkgutil.resolve_name({written.value!r})"


def _spelt(node: ast.expr) -> str:
    """Returns an expression of the entry's module as it is written in the test."""
    tree = with_arrays(node)
    bound = {each.arg for each in ast.walk(tree) if isinstance(each, ast.arg)}
    names = [each for each in ast.walk(tree) if isinstance(each, ast.Name)]
    bound |= {each.id for each in names if isinstance(getattr(each, "ctx", None), ast.Store)}
    for name in names:
        if name.id == ARRAY:
            name.id = "array"
        elif name.id not in bound | _IN_THE_TEST:
            dtype = dtype_named(name.id)
            name.id = f"jnp.{dtype}" if dtype and dtype != "key" else f"module.{name.id}"
    return ast.unparse(tree)
