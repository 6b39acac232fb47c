import importlib.util
import os
import signal
import textwrap

import pytest

from pallint.target import Target
from pallint.trace.options import TraceOptions
from tests.releases import JAX_VERSION, skip_without_triton

pytest_plugins = ["tests.marking"]

# Read when jax or libtpu loads: no accelerator, and no query to a cloud metadata server.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
# A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

IMPORTS = """\
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
"""


def pytest_runtest_setup(item):
    if item.get_closest_marker("triton"):
        skip_without_triton()


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, name, text, imports=IMPORTS):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(imports + textwrap.dedent(text), encoding="utf-8")
        return str(path)

    def options(self, backend="tpu", chips=(), **others):
        return TraceOptions(Target(backend, chips, JAX_VERSION), str(self.root), **others)

    @staticmethod
    def lines(result, *, notes=False):
        """Each finding as its rule and the text that it marks."""
        found = []
        for each in result.findings:
            if notes or each.severity != "note":
                (row, column), (end_row, end_column) = each.place.span
                with open(each.place.filename, encoding="utf-8") as file:
                    line = file.read().split("\n")[row - 1]
                found.append(
                    (each.name, line[column - 1 : end_column - 1 if end_row == row else None])
                )
        return sorted(found)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For the tests of one module that look at the same run, since each run imports jax."""
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session", autouse=True)
def no_other_environment():
    """An active environment would take the place of the one under test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("VIRTUAL_ENV", raising=False)
        patch.delenv("CONDA_PREFIX", raising=False)
        yield


@pytest.fixture(scope="session")
def has_compiler():
    def check(backend):
        module = "libtpu" if backend == "tpu" else "jax_cuda12_plugin"
        return importlib.util.find_spec(module) is not None

    return check
