"""Explains an error as people paste it: quoted, wrapped, cut short, or inside a traceback."""

import html
import re
import shlex
from functools import cache
from typing import NamedTuple

from pallint.catalog.rules import rule
from pallint.trace.findings.api_errors import api_cause, api_rule_name
from pallint.trace.findings.diagnose import (
    Diagnosis,
    by_message,
    by_operation,
    by_sign,
    operation_in,
)

_LONGEST_PASTE = 50_000  # characters, from each end of a longer one
_SHORTEST_STUMP = 20  # characters that a text which is cut short must share with a pattern
_COLOR = re.compile(r"(?:\x1b|\\x1b|\\u001b)\[[\d;]*m")
# What stands before each line: a quotation, pytest, a box, a time, or the tags of a log.
_MARGIN = re.compile(
    r"^(?:[ \t>│|]|E(?= {2})|\([^()\n]*\bpid=[^()\n]*\)|\[[\w.:/ -]+\]:?(?= )"
    r"|(?:ERROR|WARNING|INFO|[EFIW]\d{4})(?= )|\d[\d:.,TZ-]{4,}(?= ))+|[ │|]+$",
    re.M,
)
# IPython shows the lines around each call, which may raise other errors.
_NEIGHBOURING_SOURCE = re.compile(r"^ {2,}\d+ .*$", re.M)
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u00a0\r", "''\"\" \n")
_WRONG_COUNT = re.compile(r"\(\) (?:takes .{1,20} positional arg|missing \d+ required pos)")
_BACKENDS = {
    "tpu": r"pallas/mosaic/|TPU|\btpu\.",
    "triton": r"pallas/triton/|Triton",
    "mosaic-gpu": r"mosaic[_/ ]gpu|Mosaic GPU",
}
_COMPILING = re.compile(r"failed to compile|MosaicError|ptxas|RESOURCE_EXHAUSTED|backend_compile")
_SCRIPT = re.compile(r'File "([^"\n]+\.py)", line \d+, in <module>')


class Explanation(NamedTuple):
    diagnoses: list[Diagnosis]  # several if JAX has the same words for them; none if unknown
    text: str  # without what the pasting added
    backend: str | None
    operation: str = ""  # set if the words are unknown, and only this was recognised

    @property
    def command(self) -> str:
        """What would find the error's line."""
        scripts = [name for name in _SCRIPT.findall(self.text) if "-packages/" not in name]
        is_test = re.search(r"\bpytest\b|^FAILED |\.py::", self.text, re.M)
        program = "-m pytest" if is_test else shlex.quote([*scripts, "SCRIPT"][0])
        target = f" --target {self.backend}" if self.backend else ""
        only = {each.rule.evidence for each in self.diagnoses}
        is_compiled = ("compiled",) in only or bool(_COMPILING.search(self.text))
        depth = " --compile" * is_compiled + " --simulate" * (("simulated",) in only)
        return f"pallint run{target}{depth} {program}"


def explain_error(pasted: str) -> Explanation:
    text = _cleaned(pasted)
    shown = [name for name, signs in _BACKENDS.items() if re.search(signs, text)]
    backend = shown[0] if len(shown) == 1 else None
    if name := _python_error(" ".join(text.split())) or _python_error(text.replace("\n", "")):
        cause = api_cause(name, " ".join(text.split())) or api_cause(name, text.replace("\n", ""))
        return Explanation([Diagnosis(rule(name), cause)], text, backend)
    if found := _by_words(text, backend) or (backend and _by_words(text, None)):
        return Explanation(found, text, backend)
    operation = operation_in(text)
    found = by_operation(operation, backend) if backend else []
    return Explanation(found, text, backend, operation if found else "")


def _cleaned(text: str) -> str:
    if len(text) > 2 * _LONGEST_PASTE:
        text = f"{text[:_LONGEST_PASTE]}\n{text[-_LONGEST_PASTE:]}"
    text = html.unescape(_COLOR.sub("", text)).replace("\r\n", "\n").translate(_PLAIN)
    text = re.sub(r"\\+(['\"`_])", r"\1", text.replace("\\n", "\n"))  # a repr, JSON or Markdown
    if re.search(r"^-+> \d+ ", text, re.M):
        text = _NEIGHBOURING_SOURCE.sub("", text)
    return _MARGIN.sub("", text)


def _python_error(text: str) -> str | None:
    """Python's own errors, in which only a name or a frame shows Pallas."""
    shown = by_sign({"pasted": text, "is_miscall": bool(_WRONG_COUNT.search(text))})
    return api_rule_name(text) or (shown and shown.rule.name)


def _by_words(text: str, backend: str | None) -> list[Diagnosis]:
    bare = _bare(text)
    stump = bare.rstrip(".…\"'").lower()
    whole = by_message(lambda pattern: _bare_pattern(pattern).search(bare), backend)
    found = whole or by_message(lambda pattern: _is_cut_from(pattern, stump), backend)
    return [each for each in found if "pallas" in stump or not each.rule.is_error_general]


@cache
def _bare_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(_bare(re.sub(r"\\b|\\s[+*]?|`\+| \+", "", pattern)), re.I)


def _is_cut_from(pattern: str, stump: str) -> bool:
    """Whether the text ends in the pattern's first words, or is only a piece of the pattern."""
    whole = _bare(pattern).lower()
    start = re.split(r"[\\.(\[?*+|{]", whole)[0]
    ends = range(_SHORTEST_STUMP, len(start) + 1)
    is_a_piece = len(stump) >= _SHORTEST_STUMP and stump in whole
    return is_a_piece or any(stump.endswith(start[:end]) for end in ends)


def _bare(text: str) -> str:
    """A line may break anywhere, even in a word, and rendered Markdown loses its backticks."""
    return re.sub(r"`\??|\s", "", text)
