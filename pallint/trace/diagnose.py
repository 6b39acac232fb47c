"""Names the rule behind an error from JAX or a compiler, and puts the error in one line."""

import re

from pallint.catalog.history import history, name_change
from pallint.catalog.rules import Rule, all_rules, rule
from pallint.target import NEWEST_JAX
from pallint.trace.worker.records import Failure

_LONGEST_DETAIL = 400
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
_UNEXPECTED_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'")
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
        (r" (?:at|in) \S+\.py:\d+", ""),
        (r"\s+", " "),
    )
]  # fmt: skip
# Where Python's own errors, which say little, can be trusted to mean a rule.
_SUBJECTS = {
    "index-map-arity": ("index map",),
    "index-map-non-scalar": ("index map",),
    "kernel-arity": ("kernel", "pallas"),
    "missing-custom-vjp": ("gradient",),
}


def rules_for_text(text: str) -> list[Rule]:
    """The rules that explain a pasted error or traceback, the likeliest first."""
    text = _COLOR.sub("", text)
    if (api_rule := _api_rule(text)) is not None:
        return [api_rule]
    matches = _matching(text) or _matching(" ".join(text.split()))
    if "index_map" in text or "to_block_mapping" in text:
        matches.sort(key=lambda found: not found.name.startswith("index-map"))
    return matches


def rule_for(failure: Failure) -> Rule | None:
    """None if the error is not a known one."""
    if failure.rule:
        return rule(failure.rule)
    if (api_rule := _api_rule(failure.text)) is not None:
        return api_rule
    if failure.subject is None:
        return None  # it did not pass through Pallas
    backend = failure.context.backend if failure.context else None
    for found in _matching(failure.text):
        runs_there = backend is None or not found.backends or backend in found.backends
        if runs_there and _fits(found, failure):
            return found
    return None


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


def _fits(found: Rule, failure: Failure) -> bool:
    if failure.subject not in _SUBJECTS.get(found.name, (failure.subject,)):
        return False
    return not (found.name == "kernel-arity" and failure.trail and failure.subject == "kernel")


def _api_rule(text: str) -> Rule | None:
    for pattern in _MISSING_NAMES:
        if (match := pattern.search(text)) and match["module"] in _MODULES:
            change = name_change(f"{_MODULES[match['module']]}.{match['name']}", NEWEST_JAX)
            return rule("removed-api") if change else None
    if (match := _UNEXPECTED_KEYWORD.search(text)) is None:
        return None
    for callee, changes in history().keywords.items():
        owner = callee.rpartition(".")[2]
        is_named = re.search(rf"\b(?:{owner}|Mesh)(?:\.__init__)?\(\) got an unexpected", text)
        if is_named and match[1] in changes:
            return rule("removed-api")
    return None
