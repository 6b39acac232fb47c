"""A test suite under `pytest --pallint` and under `pallint run -m pytest`."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from pallint.trace.session import run_program

SUITE = """
    import operator, pytest

    x = jnp.ones((8, 128))

    def apply(function, x=x, **options):
        def kernel(x_ref, o_ref):
            o_ref[...] = function(x_ref[...])
        return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), **options)(x)

    negate = jax.jit(lambda x: apply(jnp.negative, x))

    def test_interpreted():
        assert apply(lambda v: jnp.cumsum(v, 1), interpret=True)[0, -1] == 128

    @pytest.mark.parametrize("repeat", range(2))
    def test_on_the_chip(repeat):
        assert jax.device_count() == 2
        assert negate(x)[0, 0] == -1

    def test_an_error_that_is_expected():
        with pytest.raises(ValueError, match="Invalid shape"):
            apply(lambda v: v[:4])
        expectation = pytest.raises(AttributeError)
        with expectation:
            apply(operator.attrgetter("nothing"))
        try:
            apply(operator.attrgetter("nothing"))
            pytest.fail("an array has no such attribute")
        except AttributeError:
            pass

    @pytest.mark.skipif(jax.default_backend() == "tpu", reason="a TPU cannot sort")
    def test_for_another_chip():
        def kernel(x_ref, o_ref):
            o_ref[...] = jnp.sort(x_ref[...])
        pl.pallas_call(kernel, x)(x)
"""
OWN_FAILURE = """
    def test_that_is_wrong_by_itself():
        assert apply(jnp.negative, interpret=True)[0, 0] == 1
"""


def run_pytest(*arguments):
    """With this plugin alone, so that the test does not depend on how pallint was installed."""
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "pallint.pytest_plugin", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n", "1")], ids=["alone", "xdist"])
def test_the_plugin_fails_a_passing_suite_for_a_broken_kernel(project, workers):
    project.write("test_kernels.py", SUITE)
    done = run_pytest(
        "--pallint-chip", "v6e", "--pallint-devices", "2", "--junitxml=out/r.xml", *workers
    )
    assert "4 passed, 1 skipped" in done.stdout
    assert "test_kernels.py:17:" in done.stdout
    assert "in the test `test_kernels.py::test_interpreted`" in done.stdout
    assert "Found 1 error, 1 note." in done.stdout
    assert done.returncode == 1
    [suite] = ElementTree.parse("out/r.xml").getroot()
    [case] = suite.findall("testcase[failure]")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "1")
    assert case.get("name").startswith("unsupported-primitive at test_kernels.py:17:")


def test_run_blames_only_the_test_that_got_true_results(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("test_kernels.py", SUITE + OWN_FAILURE)
    result = run_program(
        ["-m", "pytest", "-p", "xdist.plugin", "-n", "1"], project.options(devices=2)
    )
    assert [(name, line[:16]) for name, line in project.lines(result)] == [
        ("trace-failed", "assert apply(jnp"),
        ("unsupported-primitive", "jnp.cumsum(v, 1)"),
    ]


def test_the_gate_turns_the_plugin_on_and_fails_a_suite_without_a_launch(project):
    project.write("test_nothing.py", "def test_sum():\n    assert 1 + 1 == 2\n", imports="")
    project.write("r.xml", "an earlier report", imports="")
    done = run_pytest("--pallint-fail-under", "50", "--junitxml=r.xml")
    assert ElementTree.parse("r.xml").find(".//testcase[failure]").get("name") == "fail-under"
    assert "0% of the launches were checked in full, and 50% must be" in done.stdout
    assert (done.returncode, "1 passed" in done.stdout) == (1, True)


def test_the_plugin_names_its_own_option_for_a_folded_list(project):
    launch = "def launch{}(x):\n    return pl.pallas_call(print, x)(x)\n"
    project.write("test_nothing.py", "".join(map(launch.format, range(4))) + "def test(): pass\n")
    folded = run_pytest("--pallint").stdout
    assert "`--pallint-extend-select launch-not-reached` shows" in folded
    shown = run_pytest("--pallint-extend-select", "launch-not-reached").stdout
    assert (folded.count("note[PAL007]"), shown.count("note[PAL007]")) == (0, 4)


def test_the_plugin_loads_nothing_when_it_is_off(project):
    loaded = "[name for name in sys.modules if name.startswith(('jax', 'libcst', 'pallint.'))]"
    test = f"def test_modules():\n    assert {loaded} == ['pallint.pytest_plugin']\n"
    project.write("test_modules.py", test, imports="import sys\n")
    done = run_pytest()
    assert done.returncode == 0, done.stdout


def test_an_unknown_chip_is_a_usage_error(project):
    done = run_pytest("--pallint", "--pallint-chip", "v9")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "found 'v9'" in done.stderr


def test_blas_gets_one_thread_though_a_plugin_has_loaded_numpy(project):
    body = """
        def test_threads():
            import threadpoolctl
            pools = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
            assert all(each["num_threads"] == 1 for each in pools)
    """
    done = run_pytest("--pallint", "-p", "numpy", project.write("test_threads.py", body))
    assert done.returncode == 0, done.stdout
