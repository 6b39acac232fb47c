"""Puts an error in one line: the rule's cause, the real types, then JAX's own words."""

import re

from pallint.catalog.rules import Rule
from pallint.worker.protocol import Context, Failure

# The half of a message that only tracing knows; `merge` carries it over to a static finding.
EVIDENCE = re.compile(r"; (?:running|traced|tracing|lowering|compiling) .*", re.S)
_LONGEST_DETAIL = 400
_MOST_OPERANDS = 4
_STAGE_VERBS = {"trace": "tracing", "lower": "lowering", "compile": "compiling"}
_BACKEND_NAMES = {"tpu": "TPU", "triton": "Triton", "mosaic-gpu": "Mosaic GPU"}
_PROPER_NAMES = ("JAX", "Python", "Pallas", "Mosaic", "Triton", "SMEM")
_PREAMBLES = (
    r".*internal verification error.*?Error details:\s*",
    r".*?Verification failed:\s*(?:error: )?",
    r"(?:JaxRuntimeError|MosaicError|CompilerAbort|LoweringException): (?:[A-Z_]+: )?",
    r"[EF]\d{4} [\d:.]+ +\d+ \S+\] ",
    r"Mosaic failed to compile TPU kernel[^:]*: ",
    r".*?ptxas \S+, line \d+; error +: ",
    r"E\d{4}: \w+: ",
)
# From these on, the text is advice for JAX's developers, or a dump of the IR.
_AFTERWORDS = re.compile(
    r"(?:Please file|The error occurred|See https?:|For (?:more|simplicity)|at location:|note: "
    r"|The MLIR operation involved|see current operation|Allocation sizes|Program \w+ requirement"
    r"|It should not be possible|To dump|This should only| Context: \n|, context: \[\]|\nptxas "
    r"|(?<='): %\d+ = |, and index_map \{| :: launch_alone).*",
    re.S,
)
_ASIDES = re.compile(
    r'\bloc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|"[^"\n]*"\((?:callsite\(|").*?\): '
    r"| (?:at|in) \S+\.py:\d+| while allocating on stack for .*?(?=\. Scoped allocation)",
    re.S,
)


def detail(text: str) -> str:
    """The part of an error that is about the user's kernel."""
    short = text
    for preamble in _PREAMBLES:
        short = re.sub(f"^{preamble}", "", short, count=1, flags=re.S)
    short = " ".join(_AFTERWORDS.sub("", _ASIDES.sub("", short)).split()).strip(":")
    short = short or text.partition(":")[0]
    return short if len(short) <= _LONGEST_DETAIL else short[: _LONGEST_DETAIL - 3] + "..."


def outside_launch(failure: Failure, known: Rule | None) -> str:
    if failure.rule:
        return failure.text
    lead = f"{_cause(known)}; running it fails:" if known else "the code stopped with"
    return f"{lead} {detail(failure.text)}"


def in_launch(failure: Failure, known: Rule, context: Context) -> str:
    shown = ", ".join(context.operands[:_MOST_OPERANDS])
    operands = shown and f" with {shown}{', ...' * (len(context.operands) > _MOST_OPERANDS)}"
    if failure.rule:
        return f"{failure.text}; traced{operands}" if operands else failure.text
    doing = _STAGE_VERBS[failure.stage]
    if failure.stage != "trace" and context.backend:
        doing += f" for {_BACKEND_NAMES[context.backend]} ({context.chip})"
    result = f"stops at {failure.operation}" if failure.operation else "fails"
    text = detail(failure.text)
    if text == "AssertionError" and failure.traceback:
        text += f" at `{failure.traceback.splitlines()[-1]}`"
    return f"{_cause(known)}; {doing}{operands} {result}: {text}"


def _cause(known: Rule) -> str:
    """The rule's summary as the start of a message."""
    summary = known.summary.rstrip(".")
    return summary if summary.startswith(_PROPER_NAMES) else summary[0].lower() + summary[1:]
