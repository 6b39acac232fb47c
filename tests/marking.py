"""Marks each test by what it uses, so that a quick run can leave the slow ones out.

`worker`: it starts a process, such as a worker, a compiler or pallint. `jax`: its file uses JAX.
"""

import functools
import inspect
from types import CodeType, FunctionType, ModuleType

import pytest

from pallint.trace.run.process import TracingWorker

# Names in a test, in its fixtures, or in the helpers that they call.
STARTING = {"subprocess", "spawn", "spawn_with", "COMMAND", "JudgeProcess", "sync_playwright"}
STARTING |= {"trace_files", "run_program", "run_entries"}
_NOT_QUICK = ("inspect", "judge", "trace", "worker")
# The first word of a string there, or among the test's parameters.
STARTING_WORDS = {"run", "inspect", "--trace", "--compile", "--simulate", "--entry", "--sweep"}


def _code_in(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _code_in(each)


def _is_ours(value):
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return isinstance(name, str) and name.startswith("tests.")


def _asks_for_one(value):
    if type(value) in (list, tuple):
        return any(map(_asks_for_one, value))
    return isinstance(value, str) and value.partition(" ")[0] in STARTING_WORDS


def _starts(function, seen):
    function = inspect.unwrap(function) if _is_ours(function) else None
    if not isinstance(function, FunctionType) or function in seen:
        return False
    seen.add(function)
    codes = list(_code_in(function.__code__))
    names = {name for code in codes for name in code.co_names}
    if STARTING & names or _asks_for_one([code.co_consts for code in codes]):
        return True
    return any(_starts(function.__globals__.get(name), seen) for name in names)


@functools.cache
def starts_a_process(function):
    return _starts(function, set())


@functools.cache
def uses_jax(module):
    for value in vars(module).values():
        source = inspect.getmodule(value)
        if source and source.__name__.partition(".")[0] == "jax":
            return True
        if source and source is not module and _is_ours(source) and uses_jax(source):
            return True
    return False


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Test reading only, in under a minute.")


def pytest_configure(config):
    if config.getoption("quick"):
        config.option.markexpr = "not (worker or jax or hypothesis or slow)"
        # To collect these takes longer than to run what is left of them.
        config.option.ignore = [config.rootpath / "tests" / name for name in _NOT_QUICK]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = (each[-1].func for each in item._fixtureinfo.name2fixturedefs.values())
        parameters = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
        if any(map(starts_a_process, (item.function, *fixtures))) or _asks_for_one(parameters):
            item.add_marker("worker")
        if uses_jax(item.module):
            item.add_marker("jax")


@pytest.fixture(autouse=True)
def no_unmarked_worker(request, monkeypatch):
    """Fails a test that starts a worker in a way that the marking has missed."""

    def refuse(*_args, **_kwargs):
        pytest.fail("this test starts a worker: give it `@pytest.mark.worker`")

    if not request.node.get_closest_marker("worker"):
        monkeypatch.setattr(TracingWorker, "started", refuse)
