"""Processes that prove launches on the spare cores, while the program goes on.

They load no jax, and end when their pipe is closed with the program.
"""

import copyreg
import functools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from dataclasses import replace
from typing import IO, Any

from ..compat import ops
from ..compat.frames import WORKER_FOLDER
from ..compat.launch import Launch
from ..protocol import Problem

_INTERRUPTED = (-signal.SIGINT, -signal.SIGTERM)


class Provers:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Launch, Future[list[Problem]]]] = queue.SimpleQueue()
        self._processes: list[subprocess.Popen[bytes]] = []

    @property
    def are_interrupted(self) -> bool:
        return any(each.poll() in _INTERRUPTED for each in self._processes)

    def submit(self, launch: Launch, processes: int) -> Future[list[Problem]]:
        """Returns the proof, which the caller may cancel and make itself until it has begun."""
        self._jobs.put((launch, proof := Future[list[Problem]]()))
        if len(self._processes) < processes:
            script = os.path.join(WORKER_FOLDER, "startup", "server.py")
            process = subprocess.Popen(
                [sys.executable, "-P", script, __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "PALLINT_REQUEST": "", "OPENBLAS_NUM_THREADS": "1"},
            )
            self._processes.append(process)
            pipes = process.stdin, process.stdout
            threading.Thread(
                target=self._feed, args=pipes, name="pallint prover", daemon=True
            ).start()
        return proof

    def _feed(self, questions: IO[bytes], answers: IO[bytes]) -> None:
        is_ready = answers.read(1)
        while is_ready:
            launch, proof = self._jobs.get()
            if not proof.set_running_or_notify_cancel():
                continue
            try:
                _send(launch, questions)
                proof.set_result(pickle.load(answers))
            except Exception as error:
                proof.set_exception(error)
                return


def _without_jax(action: ops.Compute) -> tuple[Any, ...]:
    """The proofs only compare an op's parameters, and never have JAX compute it."""
    return ops.Compute, (*action[:-2], {"": repr(action.parameters)})


def _evaluated(provenance: "functools.partial[ops.Provenance]") -> tuple[Any, ...]:
    return functools.partial, (ops.Provenance, *provenance())


def _send(launch: Launch, questions: IO[bytes]) -> None:
    sender = pickle.Pickler(questions)
    sender.dispatch_table = copyreg.dispatch_table | {
        ops.Compute: _without_jax,
        functools.partial: _evaluated,
    }
    sender.dump(launch)
    questions.flush()


def serve() -> None:
    from ..proofs import prove_decoded

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent, answers = os.getppid(), sys.stdout.buffer

    def end_with_parent() -> None:
        if os.getppid() != parent:
            sys.exit()

    answers.write(b"!")
    while True:
        answers.flush()
        launch = replace(pickle.load(sys.stdin.buffer), on_work=end_with_parent)
        pickle.dump(prove_decoded(launch, with_harmless=True), answers)
