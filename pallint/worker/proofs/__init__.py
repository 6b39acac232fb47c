"""Proves mistakes that raise no error, from what the machine has observed of a launch.

Each file here is named after its rule and defines `prove(run)`. Its `FOLLOWS_FROM`, if it has one,
names the rules whose mistakes may lead to its own: that is then told as a part of theirs.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from types import ModuleType

import numpy as np

from ..compat.launch import Launch
from ..compat.launches import decode
from ..machine.launching import execute
from ..protocol import CapturedLaunch, Problem, error_text
from . import partial_check


def prove(captured: CapturedLaunch, is_known_to_fit: bool = False) -> list[Problem]:
    return prove_decoded(replace(decode(captured), is_known_to_fit=is_known_to_fit))


def prove_decoded(launch: Launch) -> list[Problem]:
    """Returns the mistakes and notes. An unknown effect may undo any proof, so none is made."""
    problems = partial_check.of_unknown_equations(launch)
    if not all(each.is_pure for each in launch.unknown):
        return problems
    run = execute(launch)
    errors = [run.error] if run.error else []
    for rule, proof in _proofs().items():
        try:
            with np.errstate(all="ignore"):
                problems.extend(replace(each, rule=rule) for each in proof.prove(run))
        except Exception as error:  # which costs this proof, and no other
            errors.append(error)
    distinct = {(each.rule, each.places[:1] or each.message): each for each in reversed(problems)}
    failures = (f"pallint failed on this launch: {error_text(each)}" for each in errors[:1])
    return [
        *_without_consequences(reversed(distinct.values())),
        *(Problem("internal-error", message) for message in failures),
    ]


@cache
def _proofs() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    return {name.replace("_", "-"): importlib.import_module(f".{name}", __name__) for name in names}


def _without_consequences(problems: Iterable[Problem]) -> list[Problem]:
    kept = list(problems)
    for found in list(kept):
        rules = getattr(_proofs()[found.rule], "FOLLOWS_FROM", ())
        causes = (at for at, each in enumerate(kept) if each.rule in rules and each.is_certain)
        if found in kept and (at := next(causes, None)) is not None:
            cause = kept[at]
            result = [(f"as a result, {found.message}", place) for _, place in found.places[:1]]
            places = (*cause.places[:2], *result, *found.places[1:2], *cause.places[2:])
            kept[at] = replace(cause, places=places, hangs=cause.hangs or found.hangs)
            kept.remove(found)
    return kept
