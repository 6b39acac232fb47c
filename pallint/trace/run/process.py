"""Runs workers, and outlives them: a crash or a hang costs one finding."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from pallint.errors import PallintError
from pallint.trace.options import Progress
from pallint.trace.run.records import RecordReader
from pallint.trace.run.requests import save
from pallint.worker.protocol import (
    ENVIRONMENT,
    STACK_SIGNAL,
    AttemptStarted,
    Failure,
    Fatal,
    JobStarted,
    Location,
    NativeWork,
    Order,
    OrderServed,
    ProgramExited,
    ProgramStopped,
    Record,
    Request,
    encode,
)

_JOB_SECONDS = 120.0
_DERIVED_SECONDS = 30.0  # nobody asked for this call, so nobody should wait long for it
_TERMINATION_SECONDS = 20.0  # whoever sends SIGTERM sends SIGKILL soon after
_POLL_SECONDS = 0.02
_MOST_CRASHES = 20  # of one program, which is run again after each
_STACK_LINE = re.compile(r'File "(.+)", line (\d+)')
_STAGE_WORDS = {
    "lower": "checking",
    "compile": "compiling",
    "prove": "proving",
    "simulate": "simulating",
}


def run_workers(
    request: Request, python: str, progress: Progress, meanwhile: Callable[[], object] | None = None
) -> list[Record]:
    """Start new workers until the request is done. `meanwhile` is work for the waiting time."""
    records: list[Record] = []
    while True:
        with tempfile.TemporaryDirectory(prefix="pallint-", ignore_cleanup_errors=True) as folder:
            worker = TracingWorker(replace(request, folder=folder), python, progress)
            worker.run(meanwhile)
            records += worker.records
            if worker.is_done:
                return records
            records.append(worker.cause_of_death())
        if (rest := worker.unfinished(request)) is None:
            return records
        request, meanwhile = rest, None


class TracingWorker:
    def __init__(self, request: Request, python: str, progress: Progress) -> None:
        self.records: list[Record] = []
        self.is_done = False
        self._request, self._python, self._progress = request, python, progress
        self._reader, self._log = RecordReader(request.folder), Path(request.folder, "log")
        self._process: subprocess.Popen[bytes]
        self._job: int | None = None
        self._attempt: int | None = None
        self._step: NativeWork | None = None
        self._step_began = 0.0
        self._limit = request.timeout
        self._since = time.monotonic() if request.argv else None
        self._status: int | None = None  # None if it had to be stopped

    def run(self, meanwhile: Callable[[], object] | None) -> None:
        with self.started():
            try:
                if meanwhile:
                    meanwhile()
                while self.poll(_POLL_SECONDS):
                    pass
            except (KeyboardInterrupt, SystemExit) as request:  # the second is for SIGTERM
                if not self._request.argv:
                    raise
                self._stop(signal.SIGTERM if isinstance(request, SystemExit) else signal.SIGINT)

    def _stop(self, number: signal.Signals) -> None:
        """Pass a signal on, and let the program clean up until another one comes."""
        with contextlib.suppress(
            ProcessLookupError, PermissionError, KeyboardInterrupt, SystemExit
        ):
            if sys.platform != "win32":  # there, the console has told the program already
                os.killpg(self._process.pid, number)
            self._say("stopping the program; press Ctrl-C again not to wait for it")
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_TERMINATION_SECONDS if number == signal.SIGTERM else None)
        # The signal may have come while records were being read.
        self.records = [*RecordReader(self._request.folder).take(), ProgramStopped(number.value)]
        self.is_done = True

    def poll(self, seconds: float = 0) -> bool:
        """Read the new records. False if the worker has ended, or had to be stopped."""
        process = self._process
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._status = process.wait(seconds)
        self._read()
        if self._status is None:
            if not self._is_overdue():
                return True
            process.send_signal(STACK_SIGNAL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
        if not self.is_done and not Path(self._request.folder, "stack").exists() and self._status:
            reason = self._last_output() or f"exit status {self._status}"
            raise PallintError(f"{self._python} cannot run the tracer (Python 3.11+): {reason}")
        return False

    def send(self, order: Order) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the next poll finds it dead
            self._process.stdin.write(f"{encode(order)}\n".encode())
            self._process.stdin.flush()

    @property
    def has_hung(self) -> bool:
        """Returns whether it had to be stopped. Ask this once it has ended."""
        return self._status is None

    @contextlib.contextmanager
    def started(self) -> Iterator[None]:
        orders = subprocess.PIPE if self._request.takes_orders else subprocess.DEVNULL
        is_program = bool(self._request.argv)
        plugins = [
            *filter(None, [os.environ.get("PYTEST_PLUGINS")]),
            "_pallint_worker.testing.pytest_hooks",
        ]
        environment = {
            **os.environ,
            **ENVIRONMENT,
            **save(self._request),
            "PYTEST_PLUGINS": ",".join(plugins),
            "PYTHONUNBUFFERED": "1",
        }
        # A test that runs pallint is not the program's.
        environment.pop("PYTEST_CURRENT_TEST", None)
        with self._log.open("wb") as log:
            try:
                process = self._process = subprocess.Popen(
                    [self._python, "-m", "_pallint_worker"],
                    stdin=None if is_program else orders,
                    stdout=2 if is_program else log,
                    stderr=None if is_program else log,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                raise PallintError(f"cannot start {self._python}: {error.strerror}") from None
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError, AttributeError):
                os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(BrokenPipeError), process:  # closes the pipe, and waits
                process.kill()

    def _read(self) -> None:
        for record in self._reader.take():
            self.records.append(record)
            self._on_record(record)

    def _on_step(self, step: NativeWork) -> None:
        now = time.monotonic()
        if self._request.jobs:
            self._since = now
        elif self._keeps_own_time and self._since is not None:
            self._since += now - self._step_began
        self._step, self._step_began = (step if step.key else None), now
        if step.context:
            site = step.context.site
            done = "" if step.share is None else f" ({step.share:.0%})"
            self._say(f"{_STAGE_WORDS[step.stage]} {Path(site.filename).name}:{site.row}{done}")

    def _on_record(self, record: Record) -> None:
        jobs = self._request.jobs
        match record:
            case NativeWork():
                self._on_step(record)
            case Fatal(reason):
                raise PallintError(reason)
            case ProgramExited():
                self.is_done, self._since = True, time.monotonic()
            case OrderServed():
                self._since = None
            case AttemptStarted(number):
                self._attempt, self._since = number, time.monotonic()
                attempts = jobs[self._job or 0].attempts
                is_derived = any(each.id == number and each.derived_for for each in attempts)
                usual = _DERIVED_SECONDS if is_derived else _JOB_SECONDS
                self._limit = self._request.timeout or usual
            case JobStarted(index):
                self._job, self._attempt, self._since = index, None, time.monotonic()
                self._limit = self._request.timeout or _JOB_SECONDS
                self._say(f"tracing {jobs[index].module} ({index + 1} of {len(jobs)})")

    def _say(self, text: str) -> None:
        if self._progress:
            cells = self._request.notebook
            self._progress(cells.in_cells(text) if cells else text)

    @property
    def _keeps_own_time(self) -> bool:
        """Returns whether the step has a limit of its own, as compiling and simulating do."""
        return self._step is not None and self._step.stage != "lower"

    def _is_overdue(self) -> bool:
        if self._limit is None or self._since is None or self._keeps_own_time:
            return False
        return time.monotonic() - self._since > self._limit

    def cause_of_death(self) -> Failure:
        if self._status is None:
            how = f"did not finish in {self._limit:g} s"
        elif self._status < 0:
            how = f"crashed with {signal.Signals(-self._status).name}"
        else:
            how = f"ended abruptly with exit status {self._status}"
        if self._status is not None and (output := self._last_output()):
            how += f": {output}"
        if (step := self._step) and self._status is not None:
            rule = "partial-check" if step.stage == "simulate" else "kernel-rejected"
            text = f"{_STAGE_WORDS[step.stage]} the kernel {how}"
            return Failure(step.stage, text, (), step.context, attempt=self._attempt, rule=rule)
        text = f"the {'module' if self._request.jobs else 'program'} {how}"
        cause, trail = "timeout" if self._status is None else None, self._last_stack()
        return Failure(
            "program", text, trail, attempt=self._attempt, rule="trace-failed", cause=cause
        )

    def unfinished(self, request: Request) -> Request | None:
        """What is left for another worker."""
        is_crash_in_step = self._step is not None and self._status is not None
        if self._step and is_crash_in_step and len(request.skipped_steps) < _MOST_CRASHES:
            skipped = (*request.skipped_steps, self._step.key or "")
            return replace(request, skipped_steps=skipped, jobs=request.jobs[self._job or 0 :])
        if self._job is None:
            return None
        job, *later = request.jobs[self._job :]
        if self._attempt is not None:
            failed, *others = (each for each in job.attempts if each.id >= self._attempt)
            # What hangs on one guess would hang on the next.
            rest = [e for e in others if not e.derived_for or e.derived_for != failed.derived_for]
            later[:0] = [replace(job, attempts=tuple(rest))] if rest else []
        return replace(request, jobs=tuple(later)) if later else None

    def _last_output(self) -> str:
        lines = self._log.read_bytes()[-2000:].decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else ""

    def _last_stack(self) -> tuple[Location, ...]:
        """Where the worker was in the file that it had been asked to run."""
        request = self._request
        job = request.jobs[self._job] if self._job is not None else None
        filename = job.filename if job else next(iter(request.user_files), None)
        stack = Path(request.folder, "stack")
        frames = _STACK_LINE.findall(stack.read_text(errors="replace") if stack.exists() else "")
        rows = [int(row) for name, row in frames if name == filename]
        return (Location(filename, rows[0] if rows else 1),) if filename else ()
