"""`pytest --pallint`: checks each launch that the tests make, in pytest's own processes.

pytest imports this module in every session, so it loads nothing until the option is given.
"""

import os

import pytest

_REQUEST = "PALLINT_REQUEST"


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
        "--pallint-compile", action="store_true", help="Also run the chip's native compiler."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest may import jax and the kernels."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)


def _start(config: pytest.Config, options: object) -> None:
    is_asked = getattr(options, "pallint", False) or getattr(options, "pallint_compile", False)
    is_running = config.pluginmanager.has_plugin("pallint-worker")
    is_under_pallint_run = config.pluginmanager.has_plugin("_pallint_worker.pytest_hooks")
    if not is_asked or is_running or is_under_pallint_run:
        return
    from pallint.errors import PallintError
    from pallint.lint.pytest_session import PytestSession
    from pallint.trace.worker import hooks, pytest_hooks

    if not (os.environ.get("PYTEST_XDIST_WORKER") and _REQUEST in os.environ):
        try:
            session = PytestSession(config, options)
        except PallintError as error:
            raise pytest.UsageError(f"pallint: {error}") from None
        config.pluginmanager.register(session, "pallint-session")
        os.environ[_REQUEST] = session.request_path  # xdist's workers inherit it
        config.add_cleanup(lambda: os.environ.pop(_REQUEST, None) and None)
    hooks.install(os.environ[_REQUEST])
    config.pluginmanager.register(pytest_hooks, "pallint-worker")
