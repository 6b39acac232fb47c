"""The pytest plugin of the worker: no test is blamed for a stand-in result."""

from collections.abc import Generator
from typing import Any

import pytest

from . import failures, lifetime
from .state import STATE

_REASON = "pallint put zeros in place of a kernel's result; use interpret=True to test its values"
_RUN_BEFORE = pytest.StashKey[int]()
_fed_fixtures: set[str] = set()  # their values may hold a stand-in result
_fed_modules: set[str] = set()


def pytest_sessionstart() -> None:
    STATE.counts_stand_ins = True


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    before = STATE.stand_ins_run
    report = yield
    if STATE.stand_ins_run > before:
        _fed_modules.add(str(collector.path))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Generator[None, Any, Any]:
    before = STATE.stand_ins_run
    try:
        return (yield)
    finally:
        if STATE.stand_ins_run > before:
            _fed_fixtures.add(fixturedef.argname)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.stash[_RUN_BEFORE] = STATE.stand_ins_run
    STATE.has_stand_in = _has_stand_in(item)


def _has_stand_in(item: pytest.Item) -> bool:
    return (
        STATE.stand_ins_run > item.stash.get(_RUN_BEFORE, 0)
        or str(item.path) in _fed_modules
        or not _fed_fixtures.isdisjoint(getattr(item, "fixturenames", ()))
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, Any]:
    report = yield
    if report.failed and call.excinfo is not None:
        failure = failures.of_program(call.excinfo.value, _has_stand_in(item))
        STATE.emit(failure)
        if failure.is_excused:
            report.outcome, report.wasxfail = "skipped", _REASON
    return report


def pytest_exception_interact(node: Any, call: Any) -> None:
    if isinstance(node, pytest.Collector) and call.excinfo is not None:
        error = call.excinfo.value
        STATE.emit(failures.of_program(error.__cause__ or error, STATE.has_stand_in))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish() -> None:
    lifetime.finish()
