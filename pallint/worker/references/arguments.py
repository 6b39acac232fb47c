"""An entry's arguments as real arrays, which its function and its reference both get."""

import ast
import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..entry_syntax import ARRAY, evaluator, parse, short_dtype
from .evaluation import is_inexact
from .samples import sample

TOO_LARGE = "it is too large to compute without `--simulate`"


class NotCompared(Exception):
    """Its text continues "it was not compared, since"."""


class Arguments:
    """Floats and narrow integers change with the kind of data. All else is evaluated once."""

    def __init__(self, call: str, names: dict[str, Any], most_elements: float) -> None:
        tree = parse(call)
        assert isinstance(tree, ast.Call)
        self.function = evaluator(tree.func)(names)
        self._packed = _packer(tree)
        self._names, self._most_elements = names, most_elements
        self._leaves, self._structure = self._evaluate("normal")
        self._varying = [at for at, leaf in enumerate(self._leaves) if _is_data(leaf)]
        self.mesh = _only_mesh(getattr(each, "sharding", None) for each in self._leaves)

    def arrays(self, kind: str) -> list[Any]:
        """Returns the arguments that change with the data. A function may donate them."""
        is_kept = kind == "normal" and not any(self._leaves[e].is_deleted() for e in self._varying)
        leaves = self._leaves if is_kept else self._evaluate(kind)[0]
        return [leaves[at] for at in self._varying]

    def given(self, arrays: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Returns the positional arguments and the keywords, with these arrays in them."""
        placed = dict(zip(self._varying, arrays, strict=True))
        leaves = (placed.get(at, leaf) for at, leaf in enumerate(self._leaves))
        args, kwargs = jax.tree.unflatten(self._structure, leaves)
        return args, kwargs

    def labels(self) -> list[str]:
        """Returns a name for each of the arrays, such as `params['w']`."""
        names = dict(enumerate(_parameters(self.function)))
        paths = jax.tree.leaves_with_path(self._structure.unflatten(range(len(self._leaves))))
        labels = []
        for _, key, *inner in (paths[at][0] for at in self._varying):
            name = key.key if hasattr(key, "key") else names.get(key.idx, f"argument {key.idx}")
            labels.append(f"{name}{jax.tree_util.keystr(tuple(inner))}")
        return labels

    def _evaluate(self, kind: str) -> tuple[list[Any], Any]:
        seeds, sizes = itertools.count(), list[int]()

        def array(dtype: str, shape: tuple[int, ...]) -> Any:
            if dtype == "key":
                key = jax.random.key(0)
                return jax.random.split(key, shape) if shape else key
            if not is_inexact(dtype := getattr(jnp, dtype)) and jnp.dtype(dtype).itemsize > 1:
                spelt = f"{short_dtype(jnp.dtype(dtype).name)}[...]"
                raise NotCompared(f"`{spelt}` has no values; write them, as in `np.array([3, 0])`")
            sizes.append(math.prod(shape))
            if sum(sizes) > self._most_elements:
                raise NotCompared(TOO_LARGE)
            return jax.device_put(sample(kind, next(seeds), dtype, shape))

        return jax.tree.flatten(self._packed({**self._names, ARRAY: array}))


def _packer(call: ast.Call) -> Callable[[dict[str, Any]], Any]:
    packed = ast.Call(parse("lambda *args, **kwargs: (args, kwargs)"), call.args, call.keywords)
    return evaluator(packed)


def _only_mesh(shardings: Iterable[Any]) -> Any:
    meshes = {getattr(each, "mesh", None) for each in shardings}
    meshes = {each for each in meshes if isinstance(each, jax.sharding.Mesh)}
    return meshes.pop() if len(meshes) == 1 else None


def mesh_of(call: ast.Call, names: dict[str, Any]) -> Any:
    """Returns the mesh on which a call's arguments are put, if any, without making them."""
    jaxpr = jax.make_jaxpr(lambda: _packer(call)(names) and None)()
    return _only_mesh(each for put in jaxpr.eqns for each in put.params.get("devices", ()))


def on_mesh(mesh: Any) -> Any:
    return contextlib.nullcontext() if mesh is None else jax.set_mesh(mesh)


def _is_data(leaf: Any) -> bool:
    """Returns whether it varies. Tables stay constants, so that a reference may loop on them."""
    return isinstance(leaf, jax.Array) and (is_inexact(leaf.dtype) or leaf.dtype.itemsize == 1)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def call_with_known(function: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
    """Returns its result for the arguments, less the keywords that it does not take."""
    known = _parameters(function)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    return function(*args, **{k: v for k, v in kwargs.items() if takes_any or k in known})
