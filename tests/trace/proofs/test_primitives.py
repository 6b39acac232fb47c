"""No primitive of the installed Pallas has an effect that pallint passes over unawares."""

import contextlib
import importlib
import pkgutil
import re
from pathlib import Path

import jax._src.pallas
import jax._src.state
from jax.extend.core import Primitive

from pallint.worker.compat.rows import ROWS
from pallint.worker.compat.rows.pure import UNMODELLED

# These wrap a launch or are gone before it is lowered.
OUTSIDE_KERNELS = {"custom_fusion", "fusible", "pallas_call", "remove_memory_space"}


def pallas_modules():
    for package in (jax._src.pallas, jax._src.state):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            source = Path(found.module_finder.path, f"{found.name.rpartition('.')[2]}.py")
            if source.exists() and re.search(r"Primitive\(", source.read_text(encoding="utf-8")):
                with contextlib.suppress(ImportError):
                    yield importlib.import_module(found.name)


def is_effectful(primitive):
    """JAX wraps the rule of a primitive without effects, and takes that of another as it is."""
    rule = vars(primitive).get("abstract_eval")
    return rule is not None and not rule.__qualname__.startswith("_effect_free_abstract_eval")


def test_each_effectful_primitive_is_modelled_or_declared_unmodelled():
    values = (value for module in pallas_modules() for value in vars(module).values())
    names = {
        v.name.removesuffix("_p") for v in values if isinstance(v, Primitive) and is_effectful(v)
    }
    assert {"dma_start", "copy_gmem_to_smem", "atomic_rmw", "swap"} <= names
    assert "reciprocal" not in names
    assert sorted(names - ROWS.keys() - set(UNMODELLED) - OUTSIDE_KERNELS) == []


def test_no_primitive_is_both():
    assert ROWS.keys().isdisjoint(UNMODELLED)
