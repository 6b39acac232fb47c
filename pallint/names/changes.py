"""What some code may change, judged by its text, since it may run at any time or out of sight.

Every test here errs towards a change, which only makes a value unknown.
"""

import re
from functools import cached_property, lru_cache

_ASSIGNS = r"[ \t]*+(?:[-+*/%|&]|//|<<|>>)?=(?!=)"
_MORE_TARGETS = r"(?:(?:,[ \t]*+[\w.\[\]'\"]++)++[ \t])?"
_DECLARED = r"[ \t]++(\w++(?:[ \t]*+,[ \t]*+\w++)*)"
_PATCHED = r"""[^'"()]*+f?['"](?:[^'"\n]*\.)?(\w++)"""
_OPENED = r"""\s*+(\w++)\s*+[,)](?!\s*+['"])"""
_ATTRIBUTE = re.compile(rf"\.(?<!\bself\.)(\w++)(?={_MORE_TARGETS}{_ASSIGNS})")
_NAMESPACE = ("globals()", "exec(", "sys.modules[")
_SEARCH_PATH = re.compile(r"sys\.path(?:\.insert\(|(?:\[[^\]\n]*+\])?[ \t]*+=(?!=))")
# What follows a name that is only looked into: `["rows"]`, `.rows`, `.get(`.
_READ = re.compile(
    rf"""(?: \.\w++ | \[(?:[^\[\]]++|\[[^\[\]]*+\])*+\] )++
         (?! {_MORE_TARGETS}{_ASSIGNS} )
         (?: (?!\() | (?<=\.get) | (?<=\.items) | (?<=\.keys) | (?<=\.values) | (?<=\.copy) )""",
    re.VERBOSE,
)
# What precedes one that is only unpacked, searched, measured or given to a launch.
_READERS = ("*", " in ", "len(", "_specs=", "_shape=", "_shapes=", "_types=")


class Changes:
    def __init__(self, text: str) -> None:
        self._text = text
        self._shared: dict[str, bool] = {}

    @cached_property
    def rebound(self) -> set[str]:
        """The names under `global` or `nonlocal`, and those that a patch or `setattr` spells."""
        declared = ",".join(self._after(("global", "nonlocal"), _DECLARED)).replace(",", " ")
        patches = ("setattr(", "patch(", "patch.object(", "globals()[")
        return {*declared.split(), *self._after(patches, _PATCHED)}

    @cached_property
    def attributes(self) -> set[str]:
        """Those that are assigned on anything but `self`: it may be a module or a class."""
        return set(_ATTRIBUTE.findall(self._text))

    @cached_property
    def opened(self) -> set[str]:
        """The names of objects whose attributes may be set without being named."""
        return set(self._after(("setattr(", "vars(", "patch.multiple("), _OPENED))

    @cached_property
    def reaches_namespace(self) -> bool:
        """Whether any variable of the module may be bound without its name being written."""
        return any(word in self._text.replace(" in globals()", "") for word in _NAMESPACE)

    @cached_property
    def reorders_imports(self) -> bool:
        return _SEARCH_PATH.search(self._text) is not None

    def shares(self, name: str) -> bool:
        """Whether indented code may change the object that `name` holds, or hand it on."""
        if name not in self._shared:
            mentions = re.finditer(rf"{name}\b(?<!\w{name})", self._text)
            self._shared[name] = not all(map(self._is_harmless, mentions))
        return self._shared[name]

    def _after(self, words: tuple[str, ...], pattern: str) -> list[str]:
        """Returns what follows each word. One pattern with a choice would be ten times slower."""
        return [one for word in words for one in re.findall(re.escape(word) + pattern, self._text)]

    def _is_harmless(self, mention: re.Match[str]) -> bool:
        text, (start, end) = self._text, mention.span()
        line = text[text.rfind("\n", 0, start) + 1 : start]
        if not line.startswith((" ", "\t", "def ")) or "#" in line or line.endswith(_READERS):
            return True
        if text[end : end + 1] in ".[":
            return not line.endswith("del ") and _READ.match(text, end) is not None
        return line.isspace() and text.startswith((" = ", ": "), end)  # it is being bound


changes_in = lru_cache(maxsize=256)(Changes)  # many files import the same few modules
