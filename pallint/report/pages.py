"""Rule pages as Markdown, for `explain`, for hover text and for SARIF."""

from collections.abc import Sequence

from pallint.catalog.rules import Cause, Rule
from pallint.target import Backend

_BY_CASE = "\nBy cause and backend:\n\n"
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
    remedies = _by_backend(rule.help_on) + "".join(_remedy(rule, each) for each in rule.causes)
    prose, heading, examples = f"{rule.page}\n".partition("\n## Bad")
    page = f"{prose}{remedies and _BY_CASE}{remedies}{heading}{examples}"
    return f"# {rule.name} ({rule.code})\n\n{rule.summary}\n\n{listed}\n\n{page}"


def _remedy(rule: Rule, cause: Cause) -> str:
    where = f" ({', '.join(cause.backends)})" if cause.backends != rule.backends else ""
    return f"- **{cause.name}**{where}: {cause.summary} {cause.help}\n" + _by_backend(
        cause.help_on, indent="  "
    )


def _by_backend(helps: Sequence[tuple[Backend, str]], indent: str = "") -> str:
    return "".join(f"{indent}- On {backend}: {text}\n" for backend, text in helps)


def rule_table(rules: Sequence[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "".join(
        f"{rule.code}  {rule.name:<{width}}  {rule.severity:<7}  {rule.summary}\n" for rule in rules
    )
