"""Hands lowered launches to the native compilers, in a process of their own: they can abort."""

import functools
import os
import pickle
import re
import select
import subprocess
import sys
import tempfile
from typing import IO

from jax.stages import Lowered

from ..compat import parameters, runtime
from ..compat.frames import WORKER_FOLDER
from ..protocol import CapturedLaunch
from .topologies import Answer

_DEFAULT_SECONDS = 300.0
_MOST_LOG_BYTES = 4000
_TOO_OLD = re.compile(
    r"does not support target 'sm_|is not a recognized processor|ptxas too old"
    r"|is not defined for option 'gpu-name'"
)


class Compiler:
    def __init__(self, folder: str, seconds: float | None) -> None:
        self._folder, self._seconds = folder, seconds or _DEFAULT_SECONDS
        self._process: subprocess.Popen[bytes] | None = None

    @functools.cached_property
    def _log(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._folder)

    def compile(self, program: Lowered, launch: CapturedLaunch) -> Answer:
        answer = self._ask(program, launch)
        if _TOO_OLD.search(answer.error):
            reason = f"the installed CUDA compiler is older than the {launch.chip['name']}"
            return Answer(skipped=f"{reason}: upgrade jax and its CUDA packages", is_missing=True)
        return answer

    def _ask(self, program: Lowered, launch: CapturedLaunch) -> Answer:
        if parameters.passes_semaphores(launch):
            return Answer(skipped="not compiled, because it shares a semaphore with another launch")
        module = runtime.module_bytes(program)
        devices = launch.mesh.size if launch.mesh is not None else 1
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        logged = os.fstat(self._log.fileno()).st_size
        try:
            pickle.dump((module, launch.backend, launch.chip, devices), process.stdin)
            process.stdin.flush()
            if not select.select([process.stdout], [], [], self._seconds)[0]:
                self.stop()
                return Answer(skipped=f"the compiler did not finish in {self._seconds:g} s")
            answer = Answer(*pickle.load(process.stdout))
        except (EOFError, BrokenPipeError):
            status = process.wait()
            self.stop()
            last_words = self._log_since(logged) or f"exit status {status}"
            return Answer(f"CompilerAbort: {last_words}", has_aborted=True)
        if answer.bug:
            raise RuntimeError(answer.bug)
        if not answer.error:
            return answer
        # Some passes raise only "Pass pipeline failed", and log the reason.
        return Answer(f"{answer.error}\n{self._log_since(logged)}".strip())

    def stop(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None

    def _start(self) -> "subprocess.Popen[bytes]":
        script = os.path.join(WORKER_FOLDER, "startup", "server.py")
        return subprocess.Popen(
            [sys.executable, "-P", script, Answer.__module__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PALLINT_REQUEST": ""},
        )

    def _log_since(self, offset: int) -> str:
        return (
            os.pread(self._log.fileno(), _MOST_LOG_BYTES, offset).decode(errors="replace").strip()
        )
