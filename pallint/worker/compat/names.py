"""The installed release of JAX, and how to name what is private in it. It loads no jax."""

import functools
import importlib.util
import os
import runpy
import sys
from typing import NamedTuple

Release = tuple[int, ...]


@functools.cache
def installed_release() -> Release:
    """Returns jax's release without importing it: a program may yet set its variables."""
    spec = importlib.util.find_spec("jax")
    folders = spec.submodule_search_locations if spec else None
    for folder in folders or ():
        if os.path.isfile(path := os.path.join(folder, "version.py")):
            return tuple(runpy.run_path(path)["__version_info__"])
    return ()


class Private(NamedTuple):
    """A name in one of JAX's modules. It is patched in every release that has it."""

    module: str
    name: str  # or `Class.member`
    since: Release = ()  # earlier releases may lack it
    last: Release | None = None  # and so may later ones

    @property
    def is_expected(self) -> bool:
        release = installed_release()
        return self.since <= release <= (self.last or release)

    @property
    def has_module(self) -> bool:
        path = os.path.join(sys.modules["jax"].__path__[0], *self.module.split(".")[1:])
        return os.path.isfile(f"{path}.py") or os.path.isdir(path)

    def member(self, name: str) -> "Private":
        return self._replace(name=f"{self.name}.{name}")


PALLAS_CORE = "jax._src.pallas.core"
PALLAS_CALL = "jax._src.pallas.pallas_call"
MPMD = "jax._src.pallas.mpmd"
