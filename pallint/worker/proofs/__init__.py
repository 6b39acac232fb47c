"""Proves mistakes that raise no error, from what the machine has observed of a launch.

Each file here defines `prove(run)`, and is found by itself. It is named after its rule, or names
that in `RULE`. Its `FOLLOWS_FROM`, if it has one, names the rules whose mistakes may lead to its
rule's: if both concern one ref, the one is then told as a part of the other.

May import: compat, machine.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from types import ModuleType

import numpy as np

from ..compat.launch import Launch
from ..compat.ops import Ref
from ..machine.events import Hang
from ..machine.launching import execute
from ..machine.run import Run
from ..protocol import CapturedLaunch, Problem, error_text
from . import partial_check
from .helpers import NEEDING_ORDER, OF_ONE_THREAD


def prove(captured: CapturedLaunch) -> list[Problem]:
    from ..compat.launches import decode  # which loads jax

    return prove_decoded(decode(captured))


def prove_decoded(launch: Launch, with_harmless: bool = False) -> list[Problem]:
    """Returns the mistakes and notes. An unknown effect may undo any proof, so none is made."""
    problems = partial_check.of_unknown_equations(launch)
    if not all(each.is_pure for each in launch.unknown):
        return problems
    run, errors = execute(launch), list[Exception]()
    problems += _found(run, errors)
    if run.all(Hang):
        behind = _found(execute(launch, passes_hangs=True), errors)
        problems += [each for each in behind if _is_apart_from_hang(run, each)]
    distinct: dict[object, Problem] = {}
    for each in (each for each in problems if not each.may_be_harmless):
        key = each.rule, each.places[:1] or each.message
        distinct[key] = _joined(distinct.get(key, each), each)
    failures = (f"pallint failed on this launch: {error_text(each)}" for each in errors[:1])
    return [
        *_without_consequences(launch, distinct.values()),
        *dict.fromkeys(each for each in problems if each.may_be_harmless and with_harmless),
        *(Problem("internal-error", message) for message in failures),
    ]


def _found(run: Run, errors: list[Exception]) -> list[Problem]:
    """Returns what the proofs find. One that fails adds to `errors`, and costs no other."""
    problems: list[Problem] = []
    errors += [run.error] if run.error else []
    for rule, proof in _proofs():
        try:
            with np.errstate(all="ignore"):
                problems.extend(
                    replace(each, rule=rule, is_proved=True) for each in proof.prove(run)
                )
        except Exception as error:
            errors.append(error)
    return problems


def _is_apart_from_hang(run: Run, problem: Problem) -> bool:
    """Whether the missing signal or copy of a run that hangs cannot be what leads to a problem."""
    if problem.rule not in NEEDING_ORDER:
        return True
    launch, waits = run.launch, [wait for hang in run.all(Hang) for wait in hang.waits]
    users = (op for wait in waits if wait.counter.ref for op in launch.users(wait.counter.ref))
    named = {ref for op in users for path in op.paths for ref in path.refs}
    # On a TPU a wait names what its copy fills, so only another actor could have filled the rest.
    is_alone = launch.backend == "tpu" and len(run.teams[waits[0].actor].actors) == 1
    is_own = problem.cause in OF_ONE_THREAD or problem.rule == "missing-commit-smem"
    is_own |= is_alone and problem.rule in ("read-before-init", "data-race")
    return is_own and named.isdisjoint(_refs(launch, problem))


@cache
def _proofs() -> list[tuple[str, ModuleType]]:
    """Returns each proof with the name of its rule."""
    names = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    last = sorted(names, key="partial_check".__eq__)  # another proof may give up too
    found = ((name, importlib.import_module(f".{name}", __name__)) for name in last)
    return [(getattr(proof, "RULE", name.replace("_", "-")), proof) for name, proof in found]


def _joined(kept: Problem, other: Problem) -> Problem:
    """Returns `kept`, which the caller's code can excuse only if it excuses both."""
    results = sorted({*kept.results, *other.results}) if kept.results and other.results else ()
    is_alike = bool(kept.tail) == bool(other.tail) and bool(kept.results) == bool(other.results)
    places = tuple(dict.fromkeys((*kept.places, *other.places)))
    return replace(kept, places=places, results=tuple(results), tail=kept.tail if is_alike else ())


def _refs(launch: Launch, problem: Problem) -> set[Ref]:
    """Returns the refs that are accessed or declared at a problem's places."""
    anchors = {anchor for _, anchor in problem.places}
    paths = (path for op in launch.ops if op.location in anchors for path in op.paths)
    declared = (each for each in launch.operands if anchors & {at for _, at in each.places})
    return {*(ref for path in paths for ref in path.refs), *(each.ref for each in declared)}


def _may_lead_to(launch: Launch, cause: Problem, other: Problem) -> bool:
    """Whether they share a ref. One that is only read must be where the cause itself lies."""
    own = _refs(launch, replace(cause, places=cause.places[:1]))
    shared = _refs(launch, cause) & _refs(launch, other)
    return any(ref in own or ref.role == "output" or launch.changers(ref) for ref in shared)


def _without_consequences(launch: Launch, problems: Iterable[Problem]) -> list[Problem]:
    kept = list(problems)
    for found in list(kept):
        own = (proof for rule, proof in _proofs() if rule == found.rule)
        rules = {rule for proof in own for rule in getattr(proof, "FOLLOWS_FROM", ())}
        causes = (
            at
            for at, each in enumerate(kept)
            if each.rule in rules and each.is_certain and _may_lead_to(launch, each, found)
        )
        if found in kept and (at := next(causes, None)) is not None:
            cause = kept[at]
            result = [(f"as a result, {found.message}", place) for _, place in found.places[:1]]
            places = (*cause.places[:3], *result, *cause.places[3:], *found.places[1:])
            kept[at] = replace(
                _joined(cause, found), places=places, hangs=cause.hangs or found.hangs
            )
            kept.remove(found)
    return kept
