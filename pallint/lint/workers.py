"""Runs jobs in child processes, so that a crash of the native parser costs one file."""

import contextlib
import gc
import math
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple, NoReturn

from pallint.cores import usable_cores
from pallint.lint.jobs import FileJob, FileResult, failure, load_checks, run_job
from pallint.source.limits import MAX_CPU_SECONDS

_HAS_CPU_TIMER = hasattr(signal, "setitimer")
_JOBS_PER_START = 8  # without a fork, each worker starts Python and loads the rules anew
_START = "import sys; sys.path[:] = sys.argv[1:]; import pallint.lint.workers as w; w.serve_stdio()"


class _Child(NamedTuple):
    pid: int
    requests: IO[bytes]
    replies: IO[bytes]
    wait: Callable[[], int]  # gives the exit code, or minus the signal


class Worker:
    """One child process, started when needed and again after it dies."""

    def __init__(self) -> None:
        self._child: _Child | None = None
        self._busy = threading.RLock()

    def start(self) -> _Child:
        if self._child is None:
            self._child = _fork() if _can_fork() else _spawn()
        return self._child

    def run(self, job: FileJob) -> FileResult:
        with self._busy:
            try:
                child = self.start()
            except OSError as error:
                return failure(job.filename, "internal-error", f"no process could start: {error}")
            try:
                pickle.dump(job, child.requests)
                child.requests.flush()
                result: FileResult = pickle.load(child.replies)
            except (OSError, EOFError, pickle.UnpicklingError):
                return _death(job, self.stop())
            except BaseException:
                self.stop()  # or its late reply would answer the next job
                raise
            return result

    def run_all(self, jobs: Sequence[FileJob]) -> list[FileResult]:
        return [self.run(job) for job in jobs]

    def kill(self) -> None:
        if child := self._child:
            with contextlib.suppress(OSError):
                os.kill(child.pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    def stop(self) -> int:
        """Kills the worker from any thread, which frees the lock, and returns its exit status."""
        self.kill()
        with self._busy:
            child, self._child = self._child, None
            if child is None:
                return 0
            for stream in (child.requests, child.replies):
                with contextlib.suppress(OSError):
                    stream.close()
            return child.wait()


def run_jobs(jobs: Sequence[FileJob]) -> list[FileResult]:
    """The results in the order of `jobs`, from all cores.

    Neighbouring files import the same modules, so each worker starts on a stretch of its own.
    """
    worth_starting = len(jobs) if _can_fork() else math.ceil(len(jobs) / _JOBS_PER_START)
    count, results = min(worth_starting, usable_cores()), {}
    workers = [Worker() for _ in range(count)]
    queues = [
        deque(jobs[len(jobs) * n // count : len(jobs) * (n + 1) // count]) for n in range(count)
    ]

    def drain(worker: Worker, own: deque[FileJob]) -> None:
        while any(queues):
            with contextlib.suppress(IndexError):  # another thread was quicker
                job = own.popleft() if own else max(queues, key=len).pop()
                results[job.filename] = worker.run(job)

    threads = [
        threading.Thread(target=drain, args=one) for one in zip(workers, queues, strict=True)
    ]
    try:
        with contextlib.suppress(OSError):
            for worker in workers:
                worker.start()  # before any thread, while a fork is safe
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        for queue in queues:
            queue.clear()
        for worker in workers:
            worker.stop()
    return [results[job.filename] for job in jobs]


def _death(job: FileJob, status: int) -> FileResult:
    if _HAS_CPU_TIMER and status == -signal.SIGPROF:
        cause = f"it took longer than the limit of {MAX_CPU_SECONDS} seconds"
        return failure(job.filename, "limit-exceeded", cause)
    how = signal.strsignal(-status) if status < 0 else f"exit code {status}"
    return failure(job.filename, "internal-error", f"the process that read it died ({how})")


def _can_fork() -> bool:
    """Returns whether the process has one thread. Native libraries start their own."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def _fork() -> _Child:
    load_checks()  # once, for all the children
    (take_request, send_request), (take_reply, send_reply) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            # A file or socket that the parent closes must not stay open here.
            inherited = set(map(int, os.listdir("/proc/self/fd")))
            for descriptor in inherited - {1, 2, take_request, send_reply}:
                with contextlib.suppress(OSError):
                    os.close(descriptor)
            _serve(take_request, send_reply)
        finally:
            os._exit(1)
    os.close(take_request)
    os.close(send_reply)
    requests, replies = os.fdopen(send_request, "wb"), os.fdopen(take_reply, "rb")
    return _Child(pid, requests, replies, lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _spawn() -> _Child:
    from subprocess import PIPE, Popen

    # Without the working folder on its path, no file of the user's can stand in for a module.
    path = [entry for entry in sys.path if entry]
    process = Popen([sys.executable, "-P", "-c", _START, *path], stdin=PIPE, stdout=PIPE)
    assert process.stdin and process.stdout
    return _Child(process.pid, process.stdin, process.stdout, process.wait)


def serve_stdio() -> NoReturn:
    gc.disable()
    load_checks()
    _serve(os.dup(0), os.dup(1))


def _serve(request_pipe: int, reply_pipe: int) -> NoReturn:
    """The child's life: answer jobs until the parent goes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(2, 1)  # stdout belongs to the report
    sys.setrecursionlimit(5000)
    gc.disable()
    with contextlib.suppress(EOFError, OSError):
        _answer(os.fdopen(request_pipe, "rb"), os.fdopen(reply_pipe, "wb"))
    os._exit(0)


def _answer(requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    while True:
        gc.freeze()  # cached syntax trees hold no cycles, so the collector need not see them again
        job = pickle.load(requests)
        if _HAS_CPU_TIMER:  # its signal ends the process, even inside native code
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
        pickle.dump(run_job(job), replies)
        replies.flush()
        gc.collect()


# CPython maps and unmaps its frame stack in 16 KB pieces, which a recursive evaluator crosses all
# the time. A frame just over a power of two in size gets one piece with as much room again.
# That saves 0.55 s of system time in the 10 s that an uncached check of tokamax takes.
_answer.__code__ = _answer.__code__.replace(co_stacksize=2**16)
