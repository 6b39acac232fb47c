"""Which rules are on: selectors are names, codes, code prefixes or ALL."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pallint.catalog.rules import all_rules
from pallint.errors import PallintError

# They say that a file went unchecked, so `select` never hides them. `ignore` still can.
ALWAYS_SELECTED = frozenset({"syntax-error", "trace-failed", "internal-error", "limit-exceeded"})


@cache
def rules_matching(selector: str) -> frozenset[str]:
    """The names of the rules that `selector` stands for; none if it is unknown."""
    prefix = "PAL" if selector.upper() == "ALL" else selector.upper()
    return frozenset(
        rule.name
        for rule in all_rules()
        if rule.name == selector or (prefix.startswith("PAL") and rule.code.startswith(prefix))
    )


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is probably a misspelling of."""
    import difflib

    return next(iter(difflib.get_close_matches(word[:80], list(candidates), 1, 0.7)), None)


def closest_rule(selector: str) -> str | None:
    return closest(selector.lower(), (rule.name for rule in all_rules()))


def did_you_mean(guess: str | None) -> str:
    return f"; did you mean `{guess}`?" if guess else ""


def require_known(selectors: Iterable[str]) -> tuple[str, ...]:
    selectors = tuple(selectors)
    for selector in selectors:
        if not rules_matching(selector):
            hint = did_you_mean(closest_rule(selector)) or "; `pallint explain` lists the rules"
            raise PallintError(f"unknown rule `{selector}`{hint}")
    return selectors


class Selection(NamedTuple):
    """Selectors in the order in which they apply, each with whether it turns its rules on."""

    steps: tuple[tuple[str, bool], ...] = ()

    def then(
        self,
        select: Iterable[str] | None,
        extend_select: Iterable[str] = (),
        ignore: Iterable[str] = (),
    ) -> "Selection":
        """Returns the selection with one more layer of settings.

        `select` starts afresh. Within a layer the more specific selector wins, and `ignore` a tie.
        """
        steps = [(selector, True) for selector in (*(select or ()), *extend_select)]
        steps += [(selector, False) for selector in ignore]
        steps.sort(key=lambda step: -len(rules_matching(step[0])))
        return Selection((*(self.steps if select is None else _NOTHING), *steps))

    def is_on(self, *names: str) -> bool:
        """Returns whether a rule is on, or a finding by all the names that it answers to."""
        for selector, is_on in reversed(self.steps):
            if not rules_matching(selector).isdisjoint(names):
                return is_on
        return True

    @property
    def disabled(self) -> frozenset[str]:
        """The rules that are off under their own name and under every former one."""
        return _disabled(self)


_NOTHING = (("ALL", False), *((name, True) for name in sorted(ALWAYS_SELECTED)))


@cache
def _disabled(selection: Selection) -> frozenset[str]:
    return frozenset(
        each.name
        for each in (all_rules() if selection.steps else ())
        if not selection.is_on(each.name)
        and not any(selection.is_on(each.name, *cause.formerly) for cause in each.causes)
        and not selection.is_on(each.name, *each.formerly)
    )
