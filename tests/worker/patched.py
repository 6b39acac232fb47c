"""Switches the worker on with JAX fully loaded, and prints what has changed outside the table.

python -m tests.worker.patched REQUEST
"""

import contextlib
import importlib
import json
import pkgutil
import sys

import jax
from jax._src.interpreters import ad, mlir

BACKENDS = ("tpu", "tpu_sc", "mosaic_gpu", "triton")


def snapshot():
    """Each global of JAX's modules, each member of their classes and primitives, and each rule."""
    rules = mlir._lowerings, mlir._platform_specific_lowerings["cpu"], ad.primitive_jvps
    found = {}
    for name, module in list(sys.modules.items()):
        for key, value in vars(module).items() if name.startswith(("jax.", "jaxlib.")) else ():
            found[name, key] = value
            if isinstance(value, type | jax.extend.core.Primitive):
                found |= {(name, key, member): each for member, each in vars(value).items()}
            if isinstance(value, jax.extend.core.Primitive):
                found |= {(name, key, at): each.get(value) for at, each in enumerate(rules)}
    return found


def changes(before):
    changed = (key for key, now in snapshot().items() if before.get(key) is not now)
    # An import may add globals.
    return sorted(".".join(map(str, key)) for key in changed if key[:2] in before)


def main():
    for name in (
        "jax.export",
        "jax.extend.core",
        *(f"jax.experimental.pallas.{each}" for each in BACKENDS),
    ):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    before = snapshot()
    from pallint import worker
    from pallint.worker import lifetime, patches

    for module in pkgutil.walk_packages(worker.__path__, "pallint.worker."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    table, patches.PATCHES = patches.PATCHES, ()
    lifetime.install(sys.argv[1])
    outside, idle = changes(before), []
    for patch in table:
        for target in (each for each in patch.targets if each.is_expected):
            importlib.import_module(target.module)
    before = snapshot()
    for patch in table:
        lifetime.patching.apply(patch)
    changed = changes(before)
    for target in (each for patch in table for each in patch.targets if each.is_expected):
        name = target.name.removeprefix("xla_client.")
        idle += [] if any(f".{name}." in f"{each}." for each in changed) else [target.name]
    print(json.dumps({"outside": outside, "idle": idle}))


if __name__ == "__main__":
    main()
