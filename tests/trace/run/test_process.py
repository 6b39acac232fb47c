"""The life of a worker. Most of these programs do without jax, which is slow to import."""

import os
import signal
import subprocess
import sys
import time
import venv

import pytest

from pallint.errors import PallintError
from pallint.project.environment import find_python
from pallint.trace.options import LaunchCounts
from pallint.trace.session import run_program

WITH_A_CHILD = """
    import os, subprocess, sys, time
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    with open("starting", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename("starting", "pids")
    time.sleep(600)
"""
TRAINING = """
    import pathlib, time

    def summing(x_ref, o_ref):
        o_ref[...] = jnp.cumsum(x_ref[...], 0)

    x = jnp.ones((8, 128))
    pl.pallas_call(summing, x)(x)
    try:
        pathlib.Path("training").touch()
        time.sleep(600)
    finally:
        pathlib.Path("checkpoint").touch()
"""
CRASHING_KERNEL = """
    import os
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def crashing(x_ref, o_ref):
        plgpu.inline_mgpu()(lambda context: os.abort())()
        o_ref[...] = x_ref[...]

    def summing(x_ref, o_ref):
        o_ref[...] = jnp.cumsum(x_ref[...])

    x = jnp.ones(128)
    plgpu.kernel(crashing, out_type=x)(x)
    plgpu.kernel(summing, out_type=x)(x)
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_the_programs_output_goes_to_standard_error(project, capfd):
    script = project.write("main.py", "print('hello', __name__)", imports="")
    result = run_program([script], project.options())
    assert capfd.readouterr() == ("", "hello __main__\n")
    assert (result.findings, result.counts) == ([], LaunchCounts())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("raise RuntimeError('no data')", "RuntimeError: no data"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("ctypes.string_at(0)", "crashed with SIGSEGV"),
        ("time.sleep(600)", "did not finish in 2 s"),
    ],
)
def test_a_program_that_fails_is_located_with_the_cause(project, line, cause):
    script = project.write("main.py", line, imports="import ctypes, sys, time\n")
    result = run_program([script], project.options(timeout=2 if "sleep" in line else None))
    assert project.lines(result) == [("trace-failed", line)]
    assert cause in result.findings[0].message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_pallint(project, number):
    script = project.write("main.py", WITH_A_CHILD, imports="")
    with subprocess.Popen([sys.executable, "-m", "pallint", "run", script]) as pallint:
        wait_until((project.root / "pids").exists)
        pallint.send_signal(number)
    pids = (project.root / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_missing_module_stops_the_command(project):
    with pytest.raises(PallintError, match="no module named absent"):
        run_program(["-m", "absent"], project.options())


def test_an_interpreter_without_jax_says_what_to_install(project):
    venv.create(project.root / "bare", symlinks=True)
    options = project.options(python=str(project.root / "bare"))
    with pytest.raises(PallintError, match=r"needs jax.*pallint\[trace\]"):
        run_program([project.write("main.py", "")], options)


@pytest.mark.parametrize(
    ("python", "complaint"),
    [("absent", "is not an interpreter"), ("false", "cannot run the tracer")],
)
def test_something_that_is_no_interpreter_is_refused(project, python, complaint):
    with pytest.raises(PallintError, match=complaint):
        run_program([project.write("main.py", "")], project.options(python=python))


def test_the_projects_environment_is_chosen_if_it_has_jax(project):
    venv.create(project.root / ".venv", symlinks=True)
    assert find_python(None, str(project.root)) == sys.executable
    os.mkdir(next(project.root.glob(".venv/lib/*/site-packages")) / "jax")
    assert find_python(None, str(project.root)) == str(project.root / ".venv/bin/python")


def test_a_crash_in_lowering_costs_one_finding_and_the_rest_is_still_checked(project):
    script = project.write("main.py", CRASHING_KERNEL)
    result = run_program([script], project.options("mosaic-gpu"))
    assert project.lines(result) == [
        ("kernel-rejected", "plgpu.kernel(crashing, out_type=x)"),
        ("unsupported-primitive", "jnp.cumsum(x_ref[...])"),
    ]
    assert "SIGABRT" in result.findings[0].message


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_the_program_clean_up_and_the_findings_be_told(project, number):
    script = project.write("main.py", TRAINING)
    command = [sys.executable, "-m", "pallint", "run", "--target=tpu", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pallint:
        wait_until((project.root / "training").exists)
        pallint.send_signal(number)
        report = pallint.communicate()[0]
    assert (project.root / "checkpoint").exists()
    assert "unsupported-primitive" in report
    assert pallint.returncode == 1


def test_a_forked_child_is_terminated_as_without_pallint(project):
    script = """
    import multiprocessing, signal, time

    def sleep():
        started.set()
        time.sleep(600)

    context = multiprocessing.get_context("fork")
    started, child = context.Event(), context.Process(target=sleep)
    child.start()
    started.wait()
    child.terminate()
    child.join()
    assert child.exitcode == -signal.SIGTERM
    """
    result = run_program([project.write("main.py", script, imports="")], project.options())
    assert result.findings == []
