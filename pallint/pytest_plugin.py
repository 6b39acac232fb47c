"""`pytest --pallint`: checks each launch that the tests make, in any of their processes.

pytest imports this module in every session, so it loads nothing until the option is given.
"""

import os
import sys
from typing import Any

import pytest

_CHOOSE_TESTS = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pallint", "checking Pallas kernels without an accelerator")
    group.addoption(
        "--pallint", action="store_true", help="Check each Pallas launch for its real backend."
    )
    group.addoption(
        "--pallint-target",
        choices=("tpu", "triton", "mosaic-gpu"),
        help="The backend of launches that do not show one.",
    )
    group.addoption("--pallint-chip", help="The chip to check for, such as v6e or b200.")
    group.addoption(
        "--pallint-devices", type=int, metavar="N", help="How many devices the tests see."
    )
    group.addoption(
        "--pallint-compile", action="store_true", help="Also run the chip's native compiler."
    )
    group.addoption(
        "--pallint-simulate",
        action="store_true",
        help="Compute every launch's results, and not just those within the budget.",
    )
    group.addoption(
        "--pallint-no-simulate", action="store_true", help="Compute no launch's results."
    )
    group.addoption(
        "--pallint-prove-all",
        action="store_true",
        help="Follow each launch to its end, however long that takes.",
    )
    group.addoption(
        "--pallint-show-cpu",
        action="store_true",
        help="Tell the tests that the platform is a CPU. Launches are still checked for the chip.",
    )
    group.addoption(
        "--pallint-allow-writes",
        action="store_true",
        help="Let the tests change and delete files that were there before the run.",
    )
    group.addoption(
        "--pallint-extend-select", metavar="RULES", help="Report these rules too, and unfolded."
    )
    group.addoption(
        "--pallint-verbose", action="store_true", help="Show every place that leads to a finding."
    )
    group.addoption(
        "--pallint-write-baseline",
        action="store_true",
        help="Accept the findings into the baseline.",
    )
    group.addoption(
        "--pallint-fail-under",
        type=float,
        metavar="PERCENT",
        help="Fail if a smaller share of the launches was checked in full.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Starts the worker before a conftest can import jax and the kernels."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)


def _start(config: pytest.Config, options: object) -> None:
    given = (value for name, value in vars(options).items() if name.startswith("pallint"))
    is_asked = any(value is not None and value is not False for value in given)
    if not is_asked or config.pluginmanager.has_plugin("pallint-worker"):
        return
    if "_pallint_worker" in sys.modules:  # under `pallint run`, or in one of xdist's workers
        config.pluginmanager.import_plugin("_pallint_worker.testing.pytest_hooks")
        return
    from threadpoolctl import threadpool_limits

    from pallint.errors import PallintError
    from pallint.worker import lifetime
    from pallint.worker.testing import pytest_hooks

    try:
        session = _Session(config, options)
    except PallintError as error:
        raise pytest.UsageError(f"pallint: {error}") from None
    config.pluginmanager.register(session, "pallint-session")
    environment = pytest.MonkeyPatch()
    for name, value in session.variables.items():
        environment.setenv(name, value)
    config.add_cleanup(environment.undo)
    threadpool_limits(1, "blas")  # as in a worker, though another plugin may have loaded NumPy
    lifetime.install(session.variables["PALLINT_REQUEST"])
    config.pluginmanager.register(pytest_hooks, "pallint-worker")


class _Session:
    """Holds the folder that all processes write their records to, and reports them at the end."""

    def __init__(self, config: pytest.Config, options: Any) -> None:
        import tempfile
        from dataclasses import replace

        from pallint.errors import PallintError
        from pallint.lint.deeper import Depth, trace_options
        from pallint.project.project import Choices, Project
        from pallint.project.settings import parse_layer
        from pallint.trace.run.requests import requests_for, save

        self._fail_under = options.pallint_fail_under
        if not 0 <= (self._fail_under or 0) <= 100:
            raise PallintError(f"--pallint-fail-under: {self._fail_under:g} is not from 0 to 100")
        rules = options.pallint_extend_select.split(",") if options.pallint_extend_select else []
        layer = parse_layer({"chip": options.pallint_chip or (), "extend-select": rules})
        choices = Choices(layer._replace(target=options.pallint_target), option_prefix="--pallint-")
        self._project = Project(choices, str(config.invocation_params.dir))
        if (devices := options.pallint_devices) is not None and devices < 1:
            raise PallintError(f"--pallint-devices: expected 1 or more, found {devices}")
        if options.pallint_simulate and options.pallint_no_simulate:
            raise PallintError("give --pallint-simulate or --pallint-no-simulate, not both")
        depth = self._depth = Depth(
            compile=options.pallint_compile,
            simulate=False if options.pallint_no_simulate else options.pallint_simulate or None,
            devices=devices,
            show_cpu=options.pallint_show_cpu,
            prove_all=options.pallint_prove_all,
            allow_writes=options.pallint_allow_writes,
        )
        chosen = trace_options(self._project, depth)
        # The tests run once, so of several chips in the settings they see the first.
        target = chosen.target._replace(chips=chosen.target.chips[:1])
        self._options = chosen._replace(target=target)
        self._folder = tempfile.TemporaryDirectory(prefix="pallint-")
        config.add_cleanup(self._folder.cleanup)
        self.variables = save(replace(requests_for(self._options)[0], folder=self._folder.name))
        self._report = ""

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from pallint.errors import PallintError

        try:
            status = self._conclude(session.config)
        except PallintError as error:
            self._report, status = f"pallint: {error}\n", 2
        if status and session.exitstatus == pytest.ExitCode.OK:
            failed = pytest.ExitCode.TESTS_FAILED if status == 1 else pytest.ExitCode.USAGE_ERROR
            session.exitstatus = failed

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("pallint")
        terminalreporter.write(self._report)

    def _conclude(self, config: pytest.Config) -> int:
        """Write the report. Returns the exit code that `pallint run` would have."""
        from pallint.lint.baseline import baseline_file, without_baseline, write_baseline
        from pallint.lint.census import with_the_project
        from pallint.lint.deeper import settle
        from pallint.lint.outcome import exit_code, without_echoes
        from pallint.phrases import counted
        from pallint.report import render
        from pallint.report.summary import (
            folded,
            hidden_lines,
            reach_lines,
            shortfall,
            summary_lines,
        )
        from pallint.report.terminal import location, short_path
        from pallint.source.loading import Documents
        from pallint.trace.session import read_records
        from pallint.worker.protocol import WRITE_CAUSE

        result = read_records(self._folder.name, self._options)
        result = with_the_project(self._project, result, None, is_gated=True)
        # pytest reports a test that fails for its own reasons.
        traced = [f for f in result.findings if f.name != "trace-failed" or f.cause == WRITE_CAUSE]
        outcome = settle(self._project, [result._replace(findings=traced)])
        findings, documents = outcome.findings, Documents()
        baseline, remarks = baseline_file(self._project, None), []
        if config.option.pallint_write_baseline:
            run = self._run_name(config)
            baseline, count = write_baseline(self._project, None, run, outcome, documents)
            remarks.append(f"Wrote {counted(count, 'finding')} to {short_path(baseline)}.")
        if baseline:
            findings = without_baseline(findings, baseline, documents)
            remarks += hidden_lines(outcome.findings, findings)
        findings = without_echoes(findings)
        shown, fold = folded(findings, self._project)
        gate = list(filter(None, [shortfall(outcome.counts, self._fail_under)]))
        closing = [*summary_lines(findings, outcome.counts), *outcome.coverage_lines]
        reached = reach_lines(outcome.reached, self._project)
        lines = [*fold, *reached, *closing, *remarks, *outcome.warnings, *gate]
        color = config.get_terminal_writer().hasmarkup
        text = render(shown, "full", documents, color=color, verbose=config.option.pallint_verbose)
        self._report = text + "\n".join(lines) + "\n"
        failures = {
            f"{each.name} at {location(each.place)}": render([each], "full", documents)
            for each in findings
            if exit_code([each])
        }
        _fail_in_junit(config, failures | ({"fail-under": gate[0]} if gate else {}))
        return max(exit_code(findings), len(gate))

    def _run_name(self, config: pytest.Config) -> str:
        from pallint.lint.baseline import run_name

        paths = (config.invocation_params.dir / each for each in config.args)
        tests = [os.path.relpath(path, self._project.root) for path in paths]
        choices = [config.getoption(name, None) or None for name in _CHOOSE_TESTS]
        return run_name("pytest", self._project, self._depth, [*tests, *choices])


def _fail_in_junit(config: pytest.Config, failures: dict[str, str]) -> None:
    from pallint.report.junit import add_failures

    if failures and (path := config.getoption("xmlpath", None)):
        path = os.path.expanduser(os.path.expandvars(path))
        add_failures(os.path.join(config.invocation_params.dir, path), failures)
