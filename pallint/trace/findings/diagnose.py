"""Names the rule behind an error from JAX or a compiler, by the patterns on the rules' pages."""

import math
import re

from pallint.catalog.rules import Rule, all_rules, rule
from pallint.trace.findings.api_errors import API_RULES, api_rule_name
from pallint.worker.protocol import Failure

_LONGEST_PASTE = 50_000  # characters; the error is at the end of a longer one
_WARPGROUP = 128
_COLOR = re.compile(r"\x1b\[[\d;]*m")
_IN_A_SLICE = re.compile(r"in (?:from_slice|canonicalize_slice)\b")
_IN_A_BODY = re.compile(r"in (?:when|loop|_wrapped|_cond|cond|fori_loop)\b")
_WRONG_COUNT = re.compile(
    r"TypeError: (?P<function>\S+)\(\) "
    r"(?:takes .*positional arg|missing \d+ required|got multiple values)"
)
_ABSENT_HARDWARE = re.compile(
    r"Unsupported [GT]PU device kind|No supported GPU devices found|Unknown backend"
    r"|Only interpret mode is supported|Unable to initialize backend|requires a recent libtpu"
    r"|Cannot lower pallas_call on platform|Mosaic GPU .* not (?:installed|available)"
)


def rules_for_text(text: str) -> list[Rule]:
    """The rules that explain a pasted error or traceback, the likeliest first."""
    text = _COLOR.sub("", text[-_LONGEST_PASTE:])
    if name := api_rule_name(text):
        return [rule(name)]
    if _WRONG_COUNT.search(text) and re.search("index_map|to_block_mapping", text):
        return [rule("index-map-arity")]
    if _WRONG_COUNT.search(text) and "_trace_kernel_to_jaxpr" in text:
        return [rule("kernel-arity")]
    return _matching(text) or _matching(" ".join(text.split()))  # a terminal may have wrapped it


def rule_for(failure: Failure) -> Rule | None:
    """None if the error is not a known one."""
    if name := failure.rule or api_rule_name(f"{failure.traceback}\n{failure.text}"):
        return rule(name)
    if failure.subject is None:
        return None  # it did not pass through Pallas
    if _has_part(failure, "long tiling"):
        return rule("tiling-rank")  # JAX trips over it in a dozen ways
    if miscalled_function(failure) and failure.context:
        return _arity_rule(failure)
    matches = _matching(f"{failure.traceback}\n{failure.operation}\n{failure.text}")
    return next((_refined(found, failure) for found in matches if _fits(found, failure)), None)


def miscalled_function(failure: Failure) -> str | None:
    """The name of the function that got too many or too few arguments."""
    match = _WRONG_COUNT.match(failure.text)
    return match["function"].rpartition(".")[2] if match else None


def is_about_absent_hardware(failure: Failure) -> bool:
    return _ABSENT_HARDWARE.search(failure.text) is not None


def _matching(text: str) -> list[Rule]:
    """A longer pattern is the more specific one."""
    lengths = {
        found: max((len(each) for each in found.messages if re.search(each, text, re.S)), default=0)
        for found in all_rules()
    }
    return sorted(filter(lengths.get, lengths), key=lambda found: -lengths[found])


def _fits(found: Rule, failure: Failure) -> bool:
    backend = failure.context.backend if failure.context else None
    if found.name in API_RULES or (backend and found.backends and backend not in found.backends):
        return False
    # Python's own errors say too little to be an index map's, unless they came from one.
    is_vague = found.name.startswith("index-map") and failure.text.startswith("AttributeError")
    return failure.subject == "index map" or not is_vague


def _refined(found: Rule, failure: Failure) -> Rule:
    """JAX has the same words for several mistakes, which only the circumstances tell apart."""
    if found.name == "python-control-flow-on-tracer" and _IN_A_SLICE.search(failure.traceback):
        return rule("traced-slice")
    if "Failed to infer" not in failure.text:
        return found
    if failure.operation.startswith("wgmma"):
        return rule("wgmma-operands")
    if failure.operation.startswith("copy_") and _has_part(failure, "tiling"):
        return rule("tile-offset")
    shapes = re.findall(r"\[([\d,]+)\]", failure.operation)
    is_small = any(math.prod(map(int, shape.split(","))) % _WARPGROUP for shape in shapes)
    return rule("mgpu-array-size" if is_small else "mgpu-layout-conflict")


def _arity_rule(failure: Failure) -> Rule | None:
    """By who made the call. If it was the user, Python's own words are the best there are."""
    if not failure.traceback:
        return None
    if failure.subject == "index map":
        return rule("index-map-arity")
    if "inline_mgpu" in failure.traceback:
        return rule("inline-mgpu-signature")
    if "pipeline" in failure.traceback or not failure.trail:
        return rule("kernel-arity")
    return rule("when-loop-misuse") if _IN_A_BODY.search(failure.traceback) else None


def _has_part(failure: Failure, kind: str) -> bool:
    return failure.context is not None and any(p.kind == kind for p in failure.context.parts)
