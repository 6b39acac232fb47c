"""Names the rule behind an error from JAX or a compiler, and puts the error in one line."""

import math
import re

from pallint.catalog.history import keyword_change, name_change
from pallint.catalog.rules import Rule, all_rules, rule
from pallint.catalog.surface import surface
from pallint.target import NEWEST_JAX
from pallint.trace.worker.records import Failure

_LONGEST_DETAIL = 400
_IN_A_SLICE = re.compile(r"in (?:from_slice|canonicalize_slice)\b")
_WARPGROUP = 128
_COLOR = re.compile(r"\x1b\[[\d;]*m")
_MODULES = {"": "pl", "tpu": "pltpu", "tpu_sc": "plsc", "mosaic_gpu": "plgpu", "triton": "pltriton"}
_PALLAS = r"jax\.(?:experimental\.)?pallas\.?(?P<module>\w*)"
_MISSING_NAMES = [
    re.compile(pattern)
    for pattern in (
        rf"module '{_PALLAS}' has no attribute '(?P<name>\w+)'",
        rf"cannot import name '(?P<name>\w+)' from '{_PALLAS}'",
        rf"No module named 'jax\.experimental\.pallas(?P<module>)\.(?P<name>[\w.]+)'",
    )
]
_UNEXPECTED_KEYWORD = re.compile(
    r"(?<![\w.])(?P<callee>\w+)(?:\.__init__)?\(\) got an unexpected keyword argument '(?P<keyword>\w+)'"
)
_MISSING_MEMBER = re.compile(r"type object '(?P<owner>\w+)' has no attribute '(?P<name>\w+)'")
# These say only that this machine has no accelerator.
_ABSENT_HARDWARE = re.compile(
    r"Unsupported [GT]PU device kind|No supported GPU devices found|Only interpret mode is supported"
    r"|Unknown backend|Unable to initialize backend|requires a recent libtpu"
    r"|Cannot lower pallas_call on platform|Mosaic GPU .* not (?:installed|available)"
)
_NOISE = [
    (re.compile(pattern, re.S), replacement)
    for pattern, replacement in (
        (r"^.*internal verification error.*?Error details:\s*", ""),
        (r"^.*?Verification failed:\s*(?:error: )?", ""),
        (r"^(?:JaxRuntimeError|MosaicError|CompilerAbort|LoweringException): (?:[A-Z_]+: )?", ""),
        (r'\bloc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|"[^"\n]*"\((?:callsite\(|").*?\): ', ""),
        (r"\s*(?:Please file|The error occurred|See https?:|For (?:more|simplicity)|at location:"
         r"|The MLIR operation involved|note: |Allocation sizes|Program \w+ requirement).*", ""),
        (r"^[EF]\d{4} [\d:.]+ +\d+ \S+\] | Context: \n.*|, context: \[\]| :: launch_alone\S*", ""),
        (r"^Mosaic failed to compile TPU kernel[^:]*: |^.*?ptxas \S+, line \d+; error +: ", ""),
        (r"\nptxas .*|(?<=\'): %\d+ = .*|, and index_map \{.*|(?:To dump|This should only) .*", ""),
        (r" while allocating on stack for .*?(?=Scoped allocation)", ". "),
        (r"E\d{4}: \w+: | It should not be possible.*", ""),
        (r"\s*see current operation.*", ""),
        (r" (?:at|in) \S+\.py:\d+", ""),
        (r"\s+", " "),
    )
]  # fmt: skip
_WRONG_COUNT = re.compile(
    r"TypeError: (?P<function>\S+)\(\) (?:takes .*positional arg|missing \d+ req|got multiple values)"
)


def rules_for_text(text: str) -> list[Rule]:
    """The rules that explain a pasted error or traceback, the likeliest first."""
    text = _COLOR.sub("", text)
    matches = _matching(text) or _matching(" ".join(text.split()))
    if api_rule := _api_rule(text):
        return [api_rule]
    if _WRONG_COUNT.search(text) and re.search("index_map|to_block_mapping", text):
        return [rule("index-map-arity")]
    return matches


def rule_for(failure: Failure) -> Rule | None:
    """None if the error is not a known one."""
    if failure.rule:
        return rule(failure.rule)
    if api_rule := _api_rule(failure.text):
        return api_rule
    if failure.subject is None:
        return None  # it did not pass through Pallas
    if _has_part(failure, "long tiling"):
        return rule("tiling-rank")  # JAX trips over it in a dozen ways
    if _WRONG_COUNT.match(failure.text) and failure.context:
        return _arity_rule(failure)
    backend = failure.context.backend if failure.context else None
    for found in _matching(f"{failure.traceback}\n{failure.operation}\n{failure.text}"):
        runs_there = backend is None or not found.backends or backend in found.backends
        # Python's own errors say too little to be an index map's, unless they came from one.
        is_vague = found.name.startswith("index-map") and failure.text.startswith("AttributeError")
        is_about_it = failure.subject == "index map" or not is_vague
        if runs_there and is_about_it and not found.name.endswith(("-api", "-keyword")):
            return _refined(found, failure)
    return None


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


def _has_part(failure: Failure, kind: str) -> bool:
    return failure.context is not None and any(p.kind == kind for p in failure.context.parts)


def miscalled_function(failure: Failure) -> str | None:
    """The name of the function that got too many or too few arguments."""
    match = _WRONG_COUNT.match(failure.text)
    return match["function"].rpartition(".")[2] if match else None


def unexpected_keyword(failure: Failure) -> str | None:
    match = _UNEXPECTED_KEYWORD.search(failure.text)
    return match["keyword"] if match else None


def is_about_absent_hardware(failure: Failure) -> bool:
    return _ABSENT_HARDWARE.search(failure.text) is not None


def detail(text: str) -> str:
    """The part of an error that is about the user's kernel."""
    short = text
    for pattern, replacement in _NOISE:
        short = pattern.sub(replacement, short)
    short = short.strip(" :") or text.partition(":")[0]
    return short if len(short) <= _LONGEST_DETAIL else short[: _LONGEST_DETAIL - 3] + "..."


def _matching(text: str) -> list[Rule]:
    """A longer pattern is the more specific one."""
    lengths = {
        found: max((len(each) for each in found.messages if re.search(each, text, re.S)), default=0)
        for found in all_rules()
    }
    return sorted(filter(lengths.get, lengths), key=lambda found: -lengths[found])


def _arity_rule(failure: Failure) -> Rule | None:
    """By who made the call. If it was the user, Python's own words are the best there are."""
    if not failure.traceback:
        return None
    if failure.subject == "index map":
        return rule("index-map-arity")
    if "inline_mgpu" in failure.traceback:
        return rule("inline-mgpu-signature")
    if "pipeline" in failure.traceback:
        return rule("kernel-arity")
    if re.search(r"in (?:when|loop|_wrapped|_cond|cond|fori_loop)\b", failure.traceback):
        return rule("when-loop-misuse")
    return rule("kernel-arity") if not failure.trail or "body" in failure.traceback else None


def _api_rule(text: str) -> Rule | None:
    """For a name or a keyword that the installed JAX does not have."""
    for pattern in _MISSING_NAMES:
        if match := pattern.search(text):
            name = f"{_MODULES.get(match['module'])}.{match['name']}"
            return rule("removed-api" if name_change(name, NEWEST_JAX) else "unknown-api")
    if match := _MISSING_MEMBER.search(text):
        names = (f"{module}.{match['owner']}.{match['name']}" for module in _MODULES.values())
        if any(name_change(name, NEWEST_JAX) for name in names):
            return rule("removed-api")
    if (match := _UNEXPECTED_KEYWORD.search(text)) is not None:
        # `plgpu.kernel` passes the keywords that it does not know on to its mesh.
        names = [match["callee"], *["kernel"] * (match["callee"] == "Mesh")]
        callees = [f"{module}.{name}" for module in _MODULES.values() for name in names]
        if any(keyword_change(callee, match["keyword"]) for callee in callees):
            return rule("removed-api")
        is_pallas = any(match["callee"] in surface().members(each) for each in _MODULES.values())
        return rule("unknown-keyword") if is_pallas and match["callee"] != "kernel" else None
    return next((found for found in _matching(text) if found.name == "removed-api"), None)
