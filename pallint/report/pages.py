"""Rule pages as Markdown, for `explain`, for hover text and for SARIF."""

from collections.abc import Sequence

from pallint.catalog.rules import Rule

_FIXES = {"safe": "safe", "unsafe": "unsafe", "mixed": "safe or unsafe, by the case"}


def rule_page(rule: Rule) -> str:
    facts = {
        "Severity": rule.severity,
        "Backends": ", ".join(rule.backends),
        "JAX": rule.jax and f"`{rule.jax}`",
        "Evidence": ", ".join(rule.evidence),
        "Fix": _FIXES.get(rule.fix),
    }
    listed = "\n".join(f"- {name}: {value}" for name, value in facts.items() if value)
    return f"# {rule.name} ({rule.code})\n\n{rule.summary}\n\n{listed}\n\n{rule.page}\n"


def rule_table(rules: Sequence[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "".join(
        f"{rule.code}  {rule.name:<{width}}  {rule.severity:<7}  {rule.summary}\n" for rule in rules
    )
