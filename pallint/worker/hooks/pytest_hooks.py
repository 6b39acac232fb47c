"""The pytest plugin of the worker: no test is blamed for a stand-in result, or passes by one."""

import functools
from collections.abc import Generator
from typing import Any

import pytest

from ..protocol import SuiteFunction
from . import escapes, failures, lifetime, writes
from .frames import extent_of
from .state import STATE

_REASON = "pallint put zeros in place of a kernel's result, so a comparison was not checked"
_COMPARISONS_BEFORE = pytest.StashKey[int]()
_EXPECTED_BEFORE = pytest.StashKey[int]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    writes.free_reports(vars(config.option).values())


def pytest_itemcollected(item: pytest.Item) -> None:
    _tell_of(item, is_meant_to_work=False)


def _tell_of(item: pytest.Item, is_meant_to_work: bool) -> None:
    if lines := extent_of(getattr(item, "function", None)):
        _emit_once(SuiteFunction(lines, is_meant_to_work))


_emit_once = functools.cache(STATE.emit)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Generator[None, Any, Any]:
    escapes.has_returned()
    value = yield
    if escapes.has_returned():
        escapes.distrust_argument(fixturedef.argname)
    return value


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    lifetime.flush()
    STATE.test = item.nodeid
    item.stash[_COMPARISONS_BEFORE] = STATE.unchecked_comparisons
    item.stash[_EXPECTED_BEFORE] = STATE.expected_errors
    try:
        return (yield)
    finally:
        lifetime.flush()
        STATE.test = None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call" and not report.skipped:
        _tell_of(item, is_meant_to_work=STATE.expected_errors == item.stash[_EXPECTED_BEFORE])
    is_unchecked = STATE.unchecked_comparisons > item.stash[_COMPARISONS_BEFORE]
    is_excused = is_unchecked and call.when == "call" and call.excinfo is None
    if report.failed and call.excinfo is not None:
        failure = failures.of_program(call.excinfo.value)
        STATE.emit(failure)
        is_excused = failure.is_excused
    if is_excused:
        report.outcome, report.wasxfail = "skipped", _REASON
    return report


def pytest_exception_interact(node: Any, call: Any) -> None:
    if isinstance(node, pytest.Collector) and call.excinfo is not None:
        error = call.excinfo.value
        STATE.emit(failures.of_program(error.__cause__ or error))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish() -> None:
    lifetime.flush()
