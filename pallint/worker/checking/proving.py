"""Has each run proved: at once, or on a spare core if nothing needs the verdict yet."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, field, replace

from ..compat.launch import Launch
from ..compat.launches import decode
from ..process.apart import apart
from ..process.progress import Progress
from ..process.state import STATE
from ..protocol import Problem
from .provers import Provers
from .visits import Visit

_FEW_PROOFS = 16  # short ones, for which no process is worth starting
_WAITING = 4  # proofs for each spare core; with more, the program helps before it goes on
_SECONDS = 0.2  # between two looks at the progress, while waiting


class _Long(BaseException):
    """A proof has turned out to be worth another core."""


@dataclass(eq=False)
class _Proof:
    visit: Visit
    launch: Launch | None = None
    problems: Future[list[Problem]] = field(default_factory=Future)
    is_sent: bool = False


class Proving:
    def __init__(self) -> None:
        self._count = 0
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._proofs: list[_Proof] = []
        self._provers = Provers()

    @property
    def visits(self) -> list[Visit]:
        """Those whose findings have not been taken."""
        return [each.visit for each in self._proofs]

    def begin(self, visit: Visit, may_wait: bool) -> None:
        self._count += 1
        # The workers of pytest-xdist and of a sweep use all cores already.
        is_alone = "PYTEST_XDIST_WORKER" not in os.environ and not STATE.request.takes_orders
        spare = STATE.request.spare_cores * (may_wait and is_alone)
        try:
            self._prove(proof := _Proof(visit), gives_up=spare > 0)
        except _Long:
            assert proof.launch is not None
            most = min(len(self._proofs) + 1, spare)
            proof.problems, proof.is_sent = self._provers.submit(proof.launch, most), True
        self._proofs.append(proof)

    def take(
        self, is_needed: Callable[[Visit], bool]
    ) -> Iterator[tuple[Visit, Future[list[Problem]]]]:
        """Yields the proofs that have ended, and works on the rest while one of them is needed."""
        while self._proofs:
            needed = [each for each in self._proofs if is_needed(each.visit)]
            if proof := next((each for each in self._proofs if each.problems.done()), None):
                self._proofs.remove(proof)
                if proof.is_sent and proof.problems.exception():
                    if self._provers.are_interrupted:
                        self._proofs = [each for each in self._proofs if each.problems.done()]
                        continue
                    self._prove(proof)
            elif not needed and len(self._proofs) <= _WAITING * STATE.request.spare_cores:
                return
            elif proof := next((p for p in needed + self._proofs if p.problems.cancel()), None):
                self._proofs.remove(proof)
                self._prove(proof)
            else:
                self._wait()
                continue
            yield proof.visit, proof.problems

    def _wait(self) -> None:
        proofs = [each.problems for each in self._proofs]
        with closing(Progress(self._proofs[0].visit.context, lambda: False)) as progress:
            while not wait(proofs, _SECONDS, FIRST_COMPLETED).done:
                progress.proving()

    def _prove(self, proof: _Proof, gives_up: bool = False) -> None:
        visit, progress = proof.visit, Progress(proof.visit.context, lambda: False)

        def prove() -> list[Problem]:
            from ..proofs import prove_decoded

            if proof.launch is None:
                captured = replace(visit.launch_with(visit.tables), previous=visit.previous)
                # A compiler that has accepted the launch knows best what fits.
                fits = visit.prepared.known.stage == "compile"
                proof.launch = replace(decode(captured), is_known_to_fit=fits)
            if gives_up and self._count > _FEW_PROOFS:
                _give_up()
            on_work = _give_up if gives_up else progress.proving
            return prove_decoded(replace(proof.launch, on_work=on_work), with_harmless=True)

        proof.problems = Future()
        with closing(progress):
            try:
                problems = apart(visit.prepared.call, visit.prepared.launch.backend, prove)
                proof.problems.set_result(problems)
            except Exception as error:
                proof.problems.set_exception(error)


def _give_up() -> None:
    raise _Long
