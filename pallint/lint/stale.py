"""Findings about suppressions themselves: the misspelt, and those that hide nothing."""

from collections.abc import Container, Iterator

from pallint.catalog.rules import rule
from pallint.findings import Edit, Finding, Fix, Place, Span
from pallint.lint.suppressions import ENTRY_VERBS, VERBS, Selector, Suppression
from pallint.project.selection import Selection, closest, closest_rule, did_you_mean, rules_matching


def invalid_findings(filename: str, suppression: Suppression) -> Iterator[Finding]:
    def report(span: Span, message: str, guess: str | None = None) -> Finding:
        fix = Fix("unsafe", f"Write `{guess}`", (Edit(span, guess),)) if guess else None
        place = Place(filename, span, suppression.cell)
        return rule("invalid-suppression").finding(place, message + did_you_mean(guess), fix=fix)

    verb = suppression.verb
    if verb.text not in VERBS:
        guess = closest(verb.text.lower(), (*VERBS, *ENTRY_VERBS))
        # `# pallint: this is why` is prose, unless it is close to a verb or lists rules.
        if guess or suppression.selectors or verb.text in ("noqa", "disable", "off", "skip"):
            yield report(verb.span, f"`{verb.text}` is not a pallint directive", guess or "ignore")
    elif not suppression.selectors:
        yield report(suppression.span, f"this names no rule; write `{verb.text}[rule-name]`")
    else:
        for text, span in suppression.selectors:
            if not rules_matching(text):
                yield report(span, f"there is no rule `{text}`", closest_rule(text))


def unused_findings(
    filename: str, suppression: Suppression, used: Container[Selector], selection: Selection
) -> Iterator[Finding]:
    """Only for rules that reading has looked for: no deeper check is sure to reach the line."""
    if suppression.verb.text not in VERBS:
        return
    unused = [
        selector
        for selector in suppression.selectors
        if selector not in used and _was_read_for(selector, selection)
    ]
    if not unused:
        return
    kept = [selector.text for selector in suppression.selectors if selector not in unused]
    if kept:
        span = Span(suppression.selectors[0].span.start, suppression.selectors[-1].span.end)
        title, edit = "Remove the unused rules", Edit(span, ", ".join(kept))
    else:
        title, edit = "Remove the suppression", Edit(suppression.removal, "")
    rules = [rule(name) for selector in unused for name in rules_matching(selector.text)]
    is_certain = all(each.evidence == ("static",) for each in rules)
    names = " or ".join(f"`{selector.text}`" for selector in unused)
    where = "here" if suppression.verb.text == "ignore" else "in this file"
    yield rule("unused-suppression").finding(
        Place(filename, suppression.span, suppression.cell),
        f"there is no {names} finding to suppress {where}",
        fix=Fix("safe" if is_certain else "unsafe", title, (edit,)),
    )


def _was_read_for(selector: Selector, selection: Selection) -> bool:
    names = rules_matching(selector.text)
    return bool(names) and all(
        selection.is_on(name) and name != "unused-suppression" and "static" in rule(name).evidence
        for name in names
    )
