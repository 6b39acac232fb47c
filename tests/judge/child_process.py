"""Judges fixtures in a child process: a compiler can abort, and an interpreter can deadlock."""

import faulthandler
import multiprocessing
import os
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

SECONDS_PER_FIXTURE = 120
ABORTED = "The compiler aborted."
ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "4",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "TPU_LOG_DIR": "disabled",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}


class CannotJudgeError(Exception):
    """The fixture could not be judged, which confirms neither a bad one nor a good one."""


def _prepare():
    os.environ.update(ENVIRONMENT)


def _judge(fixture):
    from tests.judge.judges import complaint  # jax must see the environment first

    faulthandler.dump_traceback_later(SECONDS_PER_FIXTURE, exit=True)
    try:
        return complaint(fixture)
    except Exception:
        # Many of JAX's errors cannot be pickled.
        raise CannotJudgeError(traceback.format_exc()) from None
    finally:
        faulthandler.cancel_dump_traceback_later()


class JudgeProcess:
    def __init__(self):
        self._pool = self._start()

    @staticmethod
    def _start():
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)

    def complaint(self, fixture):
        """What JAX holds against a fixture, or None."""
        start = time.monotonic()
        try:
            return self._pool.submit(_judge, fixture).result()
        except BrokenProcessPool:
            self._pool = self._start()
            has_hung = time.monotonic() - start >= SECONDS_PER_FIXTURE
            if fixture.judge == "compile" and not has_hung:
                return ABORTED
            raise CannotJudgeError("The process aborted or hung.") from None

    def close(self):
        self._pool.shutdown()
