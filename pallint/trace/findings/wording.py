"""Puts an error into words: what is wrong by its rule, and JAX's own text as a note."""

import re
from typing import NamedTuple

from pallint.phrases import LONGEST_MESSAGE, headline
from pallint.trace.findings.api_errors import API_RULES
from pallint.trace.findings.diagnose import Diagnosis, missing_primitive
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
    message: str
    note: str = ""  # JAX's own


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


def words_of(failure: Failure, known: Diagnosis | None, called: str | None = None) -> Words:
    """`called` is the function that the failing line calls, as its author wrote it."""
    context, text = failure.context, detail(failure.text)
    if failure.rule:
        return Words(failure.text)
    if known is None:
        return Words(f"the code stopped with {whole(failure.text)}")
    if context is None:
        return Words(_with_gist(known, text), f"running it fails: {text}")
    if text == "AssertionError" and failure.traceback:
        text += f" at `{failure.traceback.splitlines()[-1]}`"
    shown = ", ".join(context.operands[:_MOST_OPERANDS])
    operands = shown and f" with {shown}{', ...' * (len(context.operands) > _MOST_OPERANDS)}"
    backend = BACKEND_NAMES.get(context.backend or "") if failure.stage != "trace" else None
    where = f" for {backend} ({context.chip})" if backend else ""
    result = f"stops at `{failure.operation.partition('(')[0]}`" if failure.operation else "fails"
    note = f"{_STAGE_VERBS[failure.stage]}{where}{operands} {result}: {text}"
    if known.rule.name == "kernel-rejected":
        message = headline(f"{backend or 'JAX'} rejects this: {_gist(text)}")[0]
    elif not known.cause and (primitive := missing_primitive(failure.text)):
        message = f"{backend or 'this backend'} does not support `{called or primitive}`"
    elif known.cause_name == "ragged-before-hopper":
        message = _summary(known) + _ragged_block(context)
    else:
        message = _with_gist(known, text)
    return Words(message, note)


def _gist(text: str) -> str:
    return headline(re.sub(r"^\w+(?:Error|Exception): ", "", text))[0]


def _with_gist(known: Diagnosis, text: str) -> str:
    """Returns the page's summary. That of a whole family does not tell which mistake this is."""
    summary, gist = _summary(known), _gist(text)
    is_vague = not known.cause and (known.rule.is_help_general or known.rule.name in API_RULES)
    fits = " " in gist and len(f"{summary}: {gist}") <= LONGEST_MESSAGE
    return f"{summary}: {gist}" if is_vague and fits else summary


def _ragged_block(context: Context) -> str:
    """JAX's error has no figures. A block that divides no operand of its rank gives them."""
    arrays = [[*map(int, re.findall(r"(?<=[\[,])\d+", each))] for each in context.operands]
    for block in (part.shape for part in context.parts if part.kind == "block"):
        alike = [zip(array, block, strict=True) for array in arrays if len(array) == len(block)]
        ragged = [[(size, step) for size, step in pairs if step and size % step] for pairs in alike]
        if ragged and all(ragged):
            return ": {} is no multiple of {}".format(*ragged[0][0])
    return ""


def _summary(known: Diagnosis) -> str:
    """The page's summary as a message."""
    summary = known.entry.summary.rstrip(".")
    return summary if summary.startswith(_PROPER_NAMES) else summary[0].lower() + summary[1:]
