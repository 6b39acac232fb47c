"""What a module imports and whether it launches its own kernels, by its text and with no parse.

Both err to one side: a doubt costs the check of another file, and never a finding.
"""

import re
from collections.abc import Iterator

from pallint.source.chunks import Cut, cut
from pallint.source.limits import STRING_OR_COMMENT
from pallint.source.text import LINE_END

_IMPORT = re.compile(
    r"(?:from[ \t]++([\w.]++)[ \t]*+)?\bimport\b[ \t]*+(\((?:#.*+|[^)]){0,4000}+|[^\n;#]*+)"
)
_NAME = re.compile(r"(?:^\(?|,)\s*+([\w.*]++)")
_PROSE = re.compile(STRING_OR_COMMENT, re.VERBOSE | re.DOTALL)
_LAUNCH = re.compile(r"(?:pallas_call|core_map|mpmd_map|\.kernel)[(,]")
_PARAMETERS = re.compile(r"def \w++\(([^)]*+)")
_STORED_INTO = re.compile(r"^[ \t]++(\w++)(?:\.at)?\[.*\][ \t]*+[-+*/|&]?=(?!=)", re.MULTILINE)
_REF = re.compile(r"(?:\b|_)refs?\b")
_WORD = re.compile(r"\w+")


def imported_names(text: str) -> Iterator[str]:
    """Each as a dotted name, such as `pkg.mod.name` or `..mod.*`."""
    for module, names in _IMPORT.findall(LINE_END.sub("\n", text).replace("\\\n", " ")):
        for name in _NAME.findall(re.sub("#.*", "", names)):
            if module:
                yield module + name if module.endswith(".") else f"{module}.{name}"
            else:  # `import pkg.mod` binds `pkg`
                yield from (name, name.partition(".")[0])


def launches_its_kernels(text: str) -> bool:
    """Whether there is a launch, and each kernel is one that launching code leads to."""
    if not _LAUNCH.search(text):
        return False
    pieces = [
        piece._replace(text=_PROSE.sub("'", piece.text)) for piece in cut(LINE_END.sub("\n", text))
    ]
    reached = [piece for piece in pieces if _LAUNCH.search(piece.text)]
    others = {piece.name: piece for piece in pieces if not _LAUNCH.search(piece.text)}
    for piece in reached:  # grows as the definitions that it names are found
        reached += [others.pop(word) for word in _WORD.findall(piece.text) if word in others]
    return bool(reached) and not any(map(_holds_a_kernel, others.values()))


def _holds_a_kernel(piece: Cut) -> bool:
    parameters = " ".join(_PARAMETERS.findall(piece.text))
    is_stored_into = not set(_WORD.findall(parameters)).isdisjoint(_STORED_INTO.findall(piece.text))
    return is_stored_into or bool(_REF.search(parameters))
