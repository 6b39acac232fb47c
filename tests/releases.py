"""The installed release of jax, and what releases lack."""

import importlib.metadata

import pytest

from pallint.catalog.surface import surface
from pallint.target import BACKENDS, parse_version
from pallint.worker.conventions import has_triton

JAX_VERSION = parse_version(importlib.metadata.version("jax"))
HAS_TRITON = has_triton(JAX_VERSION)
INSTALLED_BACKENDS = [backend for backend in BACKENDS if backend != "triton" or HAS_TRITON]
LAST_WITH_TRITON = max(filter(has_triton, surface().releases))

# For a test that runs Triton code. Reading it needs only `LAST_WITH_TRITON` as the target.
needs_triton = pytest.mark.triton


def skip_without_triton():
    if not HAS_TRITON:
        pytest.skip("this jax has no Triton backend")


def newest_with(backend):
    """The newest recorded release that has `backend`."""
    return LAST_WITH_TRITON if backend == "triton" else surface().releases[-1]
