"""The pytest plugin of the worker: no test fails for a made-up result, or passes by one."""

import functools
from collections.abc import Generator
from typing import Any

import pytest

from .. import lifetime
from ..errors import failures
from ..guard import writes
from ..process.frames import extent_of
from ..process.state import STATE, Trust
from ..protocol import SuiteFunction
from ..results import uncaught

_EXPECTED_BEFORE = pytest.StashKey[int]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    writes.free_reports(vars(config.option).values())
    if not STATE.request.argv:
        STATE.show_progress = functools.partial(_show, config)


def _show(config: pytest.Config, text: str) -> None:
    """Writes at the end of the terminal's line. The cursor stays, so the next text replaces it."""
    reporter, capture = map(config.pluginmanager.getplugin, ("terminalreporter", "capturemanager"))
    if reporter and capture and reporter.isatty and reporter.hasmarkup:
        with capture.global_and_fixture_disabled():
            reporter._tw._file.write(f"\x1b7\x1b[K {text}\x1b8")
            reporter.flush()


def pytest_itemcollected(item: pytest.Item) -> None:
    _tell_of(item, is_meant_to_work=False)


def _tell_of(item: pytest.Item, is_meant_to_work: bool) -> None:
    if lines := extent_of(getattr(item, "function", None)):
        _emit_once(SuiteFunction(lines, is_meant_to_work))


_emit_once = functools.cache(STATE.emit)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    STATE.trust = Trust()
    report = yield
    if report.failed and (ending := STATE.trust.ending):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 1, ending)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    lifetime.flush()
    STATE.test, STATE.trust = item.nodeid, Trust()
    item.stash[_EXPECTED_BEFORE] = STATE.expected_errors
    try:
        return (yield)
    finally:
        lifetime.flush()
        STATE.test, STATE.trust = None, Trust()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call" and not report.skipped:
        _tell_of(item, is_meant_to_work=STATE.expected_errors == item.stash[_EXPECTED_BEFORE])
    ending = STATE.trust.ending if call.when == "call" else None  # the test may have caught it
    if report.failed and call.excinfo is not None:
        STATE.emit(uncaught.failure_of(error := call.excinfo.value))
        ending = str(error) if failures.is_ending(error) else ending
    if ending:
        report.outcome, report.wasxfail = "skipped", f"pallint: {ending}"
    return report


def pytest_exception_interact(node: Any, call: Any) -> None:
    if isinstance(node, pytest.Collector) and call.excinfo is not None:
        error = call.excinfo.value
        STATE.emit(uncaught.failure_of(error.__cause__ or error))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish() -> None:
    lifetime.flush()
