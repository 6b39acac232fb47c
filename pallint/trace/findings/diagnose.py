"""Names the rule and the cause behind an error from JAX or a compiler, by the rules' pages."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from pallint.catalog.operations import workaround_for
from pallint.catalog.rules import Cause, Rule, all_rules, rule
from pallint.trace.findings.api_errors import API_RULES, api_rule_name
from pallint.worker.protocol import Failure

_WARPGROUP = 128
_IN_A_SLICE = re.compile(r"in (?:from_slice|canonicalize_slice)\b")
_IN_A_BODY = re.compile(r"in (?:when|loop|_wrapped|_cond|cond|fori_loop)\b")
_OPERATION = re.compile(r'in _(\w+?)_(?:lowering|abstract_eval)|involved:\s+(?:%\S+ = )?"([\w.]+)"')
_UNIMPLEMENTED = re.compile(r"Unimplemented primitive in [^:]*:\s*([\w-]+)")
_WRONG_COUNT = re.compile(
    r"TypeError: (?P<function>\S+)\(\) "
    r"(?:takes .*positional arg|missing \d+ required|got multiple values)"
)
_ABSENT_HARDWARE = re.compile(
    r"Unsupported [GT]PU device kind|No supported GPU devices found|Unknown backend"
    r"|Only interpret mode is supported|Unable to initialize backend|requires a recent libtpu"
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

    def help(self, error: str, backend: str | None) -> str:
        missing = None if self.cause else _UNIMPLEMENTED.search(error)
        workaround = workaround_for(missing[1], backend) if missing else None
        return workaround or self.rule.help_for(self.cause_name, backend)


def diagnose(failure: Failure) -> Diagnosis | None:
    """None if the error is not a known one."""
    if name := failure.rule or api_rule_name(f"{failure.traceback}\n{failure.text}"):
        return Diagnosis(rule(name), rule(name).cause(failure.cause) if failure.cause else None)
    if failure.subject is None:
        return None  # it did not pass through Pallas
    if _has_part(failure, "long tiling"):
        return Diagnosis(rule("tiling-rank"))  # JAX trips over it in a dozen ways
    if miscalled_function(failure) not in (None, "pallas_call") and failure.context:
        name = _arity_rule(failure)
        return Diagnosis(rule(name)) if name else None
    text = f"{failure.traceback}\n{failure.operation}\n{failure.text}"
    backend = failure.context.backend if failure.context else None
    operation = failure.operation.partition("(")[0] or operation_in(failure.traceback)
    at_operation = by_operation(operation, backend) if backend else []
    said = by_message(lambda pattern: _compiled(pattern).search(text), backend)
    found = [each for each in said if _fits(each, failure)] or at_operation
    return _refined(found, at_operation, failure) if found else None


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


def _fits(found: Diagnosis, failure: Failure) -> bool:
    """Python's own errors say too little to be an index map's, unless they came from one."""
    is_vague = found.rule.name.startswith("index-map") and failure.text.startswith("AttributeError")
    return failure.subject == "index map" or not is_vague


def _refined(found: list[Diagnosis], at_operation: list[Diagnosis], failure: Failure) -> Diagnosis:
    """JAX has the same words for several mistakes, which only the circumstances tell apart."""
    first = found[0]
    if first.rule.name == "python-control-flow-on-tracer" and _IN_A_SLICE.search(failure.traceback):
        return Diagnosis(rule("traced-slice"))
    if first.cause or "Failed to infer a possible" not in failure.text:
        return first
    if failure.operation.startswith("copy_") and _has_part(failure, "tiling"):
        return Diagnosis(rule("tile-offset"))
    if certain := [each for each in at_operation if each in found]:
        return certain[0]
    shapes = re.findall(r"\[([\d,]+)\]", failure.operation)
    is_small = any(math.prod(map(int, shape.split(","))) % _WARPGROUP for shape in shapes)
    return Diagnosis(rule("mgpu-array-size" if is_small else "mgpu-layout-conflict"))


def _arity_rule(failure: Failure) -> str | None:
    """By who made the call. If it was the user, Python's own words are the best there are."""
    if not failure.traceback:
        return None
    if failure.subject == "index map":
        return "index-map-arity"
    if "inline_mgpu" in failure.traceback:
        return "inline-mgpu-signature"
    if "pipeline" in failure.traceback or not failure.trail:
        return "kernel-arity"
    return "when-loop-misuse" if _IN_A_BODY.search(failure.traceback) else None


def _has_part(failure: Failure, kind: str) -> bool:
    return failure.context is not None and any(p.kind == kind for p in failure.context.parts)
