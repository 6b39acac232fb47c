"""Which rules are on: selectors are names, codes, code prefixes or ALL."""

from collections.abc import Iterable
from functools import cache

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


def narrow(
    disabled: frozenset[str],
    select: Iterable[str] | None,
    extend_select: Iterable[str] = (),
    ignore: Iterable[str] = (),
) -> frozenset[str]:
    """The rules that are off after one more layer of settings.

    `select` starts afresh. Within a layer the more specific selector wins, and `ignore` wins a tie.
    """
    if select is not None:
        disabled = rules_matching("ALL") - ALWAYS_SELECTED
    steps = [(selector, False) for selector in (*(select or ()), *extend_select)]
    steps += [(selector, True) for selector in ignore]
    for selector, is_ignored in sorted(steps, key=lambda step: -len(rules_matching(step[0]))):
        names = rules_matching(selector)
        disabled = disabled | names if is_ignored else disabled - names
    return disabled
