"""Names the rule and the cause behind an error from JAX or a compiler, by the rules' pages."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from pallint.catalog.operations import workaround_for
from pallint.catalog.rules import Cause, Rule, Sign, all_rules, rule
from pallint.trace.findings.api_errors import API_RULES, api_cause, api_rule_name
from pallint.worker.protocol import Failure

Facts = Mapping[str, str | bool]
_WARPGROUP = 128
_OPERATION = re.compile(r'in _(\w+?)_(?:lowering|abstract_eval)|involved:\s+(?:%\S+ = )?"([\w.]+)"')
_UNIMPLEMENTED = re.compile(r"Unimplemented primitive in [^:]*:\s*([\w-]+)")
_WRONG_COUNT = re.compile(
    r"TypeError: (?P<function>\S+)\(\) "
    r"(?:takes .*positional arg|missing \d+ required|got multiple values)"
)
_ABSENT_HARDWARE = re.compile(
    r"Unsupported [GT]PU device kind|No supported GPU devices found|Unknown backend"
    r"|Only interpret mode is supported(?! on GPU backend\. Use)|Unable to initialize backend"
    r"|requires a recent libtpu"
    r"|Cannot lower pallas_call on platform|Mosaic GPU .* not (?:installed|available)"
)


class Diagnosis(NamedTuple):
    rule: Rule
    cause: Cause | None = None

    @property
    def entry(self) -> Rule | Cause:
        """The part of the page that describes the mistake."""
        return self.cause or self.rule

    @property
    def cause_name(self) -> str | None:
        return self.cause.name if self.cause else None

    def workaround(self, error: str, backend: str | None) -> str | None:
        missing = None if self.cause else missing_primitive(error)
        return workaround_for(missing, backend) if missing else None


def diagnose(failure: Failure) -> Diagnosis | None:
    """None if the error is not a known one."""
    if name := failure.rule:
        return Diagnosis(rule(name), rule(name).cause(failure.cause) if failure.cause else None)
    if name := api_rule_name(f"{failure.traceback}\n{failure.text}"):
        return Diagnosis(rule(name), api_cause(name, failure.text))
    if failure.subject is None:
        return None  # it did not pass through Pallas
    facts = _facts(failure)
    text = f"{failure.traceback}\n{failure.operation}\n{failure.text}"
    backend = failure.context.backend if failure.context else None
    said = by_message(lambda pattern: _compiled(pattern).search(text), backend)
    if causes := [each for each in said if each.cause]:
        return causes[0]
    if (shown := by_sign(facts)) or (miscalled_function(failure) and failure.context):
        return shown  # of a call that the user made, Python's own words are the best there are
    operation = failure.operation.partition("(")[0] or operation_in(failure.traceback)
    found = [each for each in said if not _needs_a_sign(each.rule, facts)]
    return next(iter(found or (by_operation(operation, backend) if backend else [])), None)


def by_sign(facts: Facts) -> Diagnosis | None:
    """JAX has the same words for several mistakes, which only the circumstances tell apart."""
    shown = (each for each in all_rules() if any(_holds(sign, facts) for sign in each.signs))
    return next(map(Diagnosis, shown), None)


def by_message(matches: Callable[[str], object], backend: str | None) -> list[Diagnosis]:
    """The entries with the most specific pattern that matches: a cause's, then the longest."""
    ranked = [
        ((each.cause is not None, len(pattern)), each)
        for each in _entries(backend)
        for pattern in filter(matches, each.entry.messages)
    ]
    best = max((rank for rank, _ in ranked), default=None)
    return list(dict.fromkeys(each for rank, each in ranked if rank == best))


def by_operation(name: str, backend: str | None) -> list[Diagnosis]:
    return [each for each in _entries(backend) if name in each.entry.operations]


def operation_in(text: str) -> str:
    """The operation that a compiler quotes, or the innermost primitive whose rule was running."""
    return ["", *map("".join, _OPERATION.findall(text))][-1]


def missing_primitive(error: str) -> str | None:
    match = _UNIMPLEMENTED.search(error)
    return match[1] if match else None


def miscalled_function(failure: Failure) -> str | None:
    """The name of the function that got too many or too few arguments."""
    match = _WRONG_COUNT.match(failure.text)
    return match["function"].rpartition(".")[2] if match else None


def is_about_absent_hardware(failure: Failure) -> bool:
    return _ABSENT_HARDWARE.search(failure.text) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """There are more patterns than `re` keeps."""
    return re.compile(pattern, re.S)


def _entries(backend: str | None) -> Iterator[Diagnosis]:
    for each in all_rules():
        for found in (Diagnosis(each, cause) for cause in (None, *each.causes)):
            if each.name not in API_RULES and backend in (None, *found.entry.backends):
                yield found


def _facts(failure: Failure) -> Facts:
    context, shapes = failure.context, re.findall(r"\[([\d,]+)\]", failure.operation)
    sizes = (math.prod(map(int, shape.split(","))) for shape in shapes)
    return {
        "error": failure.text,
        "traceback": failure.traceback,
        "operation": failure.operation,
        "subject": failure.subject or "",
        "parts": "\n".join(part.kind for part in context.parts) if context else "",
        "has_line": bool(failure.trail),
        "is_miscall": bool(miscalled_function(failure) and context and failure.traceback),
        "fills_warpgroups": all(size % _WARPGROUP == 0 for size in sizes),
    }


def _holds(sign: Sign, facts: Facts) -> bool:
    def agrees(fact: str | bool | None, wanted: str | bool) -> object:
        is_text = isinstance(fact, str) and isinstance(wanted, str)
        return _compiled(str(wanted)).search(str(fact)) if is_text else fact == wanted

    return all(agrees(facts.get(name), wanted) for name, wanted in sign)


def _needs_a_sign(known: Rule, facts: Facts) -> bool:
    """Words that one of a rule's signs is about are not enough without the rest of that sign."""
    errors = (condition for sign in known.signs for condition in sign if condition[0] == "error")
    return any(_holds((each,), facts) for each in errors)
