"""Puts an error in one line: the rule's cause, the real types, then JAX's own words."""

import re
from typing import NamedTuple

from pallint.trace.findings.diagnose import Diagnosis
from pallint.worker.conventions import BACKEND_NAMES
from pallint.worker.protocol import Context, Failure

_LONGEST_DETAIL = 400
_MOST_OPERANDS = 4
_STAGE_VERBS = {"trace": "tracing", "lower": "lowering", "compile": "compiling"}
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


class Words(NamedTuple):
    """A message in two halves."""

    cause: str
    error: str = ""  # what only tracing knows, which can follow a static finding's message too


def detail(text: str) -> str:
    """The part of an error that is about the user's kernel."""
    short = text
    for preamble in _PREAMBLES:
        short = re.sub(f"^{preamble}", "", short, count=1, flags=re.S)
    short = " ".join(_AFTERWORDS.sub("", _ASIDES.sub("", short)).split()).strip(":")
    return whole(short or text.partition(":")[0])


def whole(text: str) -> str:
    """An error on one line, with only the end of a very long one left out."""
    short = " ".join(text.split()).removesuffix(":")
    return short if len(short) <= _LONGEST_DETAIL else short[: _LONGEST_DETAIL - 3] + "..."


def outside_launch(failure: Failure, known: Diagnosis | None) -> Words:
    if failure.rule:
        return Words(failure.text)
    if known is None:
        return Words(f"the code stopped with {whole(failure.text)}")
    return Words(_cause(known), f"; running it fails: {detail(failure.text)}")


def in_launch(failure: Failure, known: Diagnosis, context: Context) -> Words:
    shown = ", ".join(context.operands[:_MOST_OPERANDS])
    operands = shown and f" with {shown}{', ...' * (len(context.operands) > _MOST_OPERANDS)}"
    if failure.rule:
        return Words(failure.text, operands and f"; traced{operands}")
    doing = _STAGE_VERBS[failure.stage]
    if failure.stage != "trace" and context.backend:
        doing += f" for {BACKEND_NAMES[context.backend]} ({context.chip})"
    result = f"stops at {failure.operation}" if failure.operation else "fails"
    text = detail(failure.text)
    if text == "AssertionError" and failure.traceback:
        text += f" at `{failure.traceback.splitlines()[-1]}`"
    figures = _ragged_block(context) if known.cause_name == "ragged-before-hopper" else ""
    return Words(_cause(known) + figures, f"; {doing}{operands} {result}: {text}")


def _ragged_block(context: Context) -> str:
    """JAX's error has no figures. A block that divides no operand of its rank gives them."""
    arrays = [[*map(int, re.findall(r"(?<=[\[,])\d+", each))] for each in context.operands]
    for block in (part.shape for part in context.parts if part.kind == "block"):
        alike = [zip(array, block, strict=True) for array in arrays if len(array) == len(block)]
        ragged = [[(size, step) for size, step in pairs if step and size % step] for pairs in alike]
        if ragged and all(ragged):
            return ": {} is no multiple of {}".format(*ragged[0][0])
    return ""


def _cause(known: Diagnosis) -> str:
    """The rule's summary as the start of a message."""
    summary = known.entry.summary.rstrip(".")
    return summary if summary.startswith(_PROPER_NAMES) else summary[0].lower() + summary[1:]
