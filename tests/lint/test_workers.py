import json
import os
import signal
import sys

import pytest

from pallint.checks import runner
from pallint.lint import workers
from pallint.lint.jobs import FileJob, run_job
from pallint.lint.workers import Worker
from pallint.project.project import FileSettings
from tests.command_line import BAD, Folder

FAULTY_PARSER = """
import os, libcst
from pallint.lint import workers
workers.MAX_CPU_SECONDS = 2
parse = libcst.parse_module
def faulty(text):
    if "crash" in text:
        os.kill(os.getpid(), 11)
    while "hang" in text:
        pass
    return parse(text)
libcst.parse_module = faulty
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the fault reaches the worker through a fork")
@pytest.mark.parametrize(
    ("word", "code", "cause", "status"),
    [("crash", "PAL003", "Segmentation fault", 2), ("hang", "PAL011", "took longer", 1)],
)
def test_a_parser_that_dies_or_hangs_costs_one_file(tmp_path, word, code, cause, status):
    files = {"a.py": BAD.replace("spec", word + "_spec"), "b.py": BAD, "c.py": BAD}
    done = Folder(tmp_path, files).spawn_with(FAULTY_PARSER, "check", "--output-format", "json")
    findings = json.loads(done.stdout)
    assert [finding["code"] for finding in findings] == [code, "PAL101", "PAL101"]
    assert cause in findings[0]["message"]
    assert (done.returncode, done.stderr) == (status, "")


def test_a_worker_starts_again_after_it_dies():
    worker, job = Worker(), FileJob("k.py", BAD.encode(), FileSettings())
    try:
        worker.start()
        worker.kill()
        codes = [[finding.code for finding in each.findings] for each in worker.run_all([job, job])]
    finally:
        worker.stop()
    assert codes == [["PAL003"], ["PAL101"]]


@pytest.mark.parametrize(
    ("error", "code"),
    [(KeyError("x"), "PAL003"), (RecursionError(), "PAL011"), (MemoryError(), "PAL011")],
)
def test_an_exception_becomes_a_finding_that_is_not_cached(monkeypatch, error, code):
    def fail(*_):
        raise error

    monkeypatch.setattr(runner, "check_source", fail)
    result = run_job(FileJob("k.py", BAD.encode(), FileSettings()))
    assert ([finding.code for finding in result.findings], result.is_repeatable) == ([code], False)


@pytest.mark.skipif(sys.platform != "linux", reason="the fault reaches the worker through a fork")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_run_quietly_and_leaves_no_worker(tmp_path, number):
    interrupting = f"""
import os, signal, time, libcst
signal.signal(signal.SIGINT, signal.default_int_handler)
def parse(text, parse=libcst.parse_module):
    if "spec" in text:
        open("worker", "w").write(str(os.getpid()))
        os.kill(os.getppid(), {int(number)})
        time.sleep(600)
    return parse(text)
libcst.parse_module = parse
"""
    folder = Folder(tmp_path, {"k.py": BAD})
    done = folder.spawn_with(interrupting, "check")
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, "", "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(folder.read("worker")), 0)


def test_without_a_fork_a_few_files_share_one_new_python(monkeypatch):
    started, spawn = [], workers._spawn
    monkeypatch.setattr(workers, "_can_fork", lambda: False)
    monkeypatch.setattr(workers, "usable_cores", lambda: 4)
    monkeypatch.setattr(workers, "_spawn", lambda: started.append(1) or spawn())
    results = workers.run_jobs(
        [FileJob(f"/{n}.py", BAD.encode(), FileSettings()) for n in range(4)]
    )
    assert ([len(each.findings) for each in results], len(started)) == ([1] * 4, 1)
