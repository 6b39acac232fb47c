"""Rule pages: TOML front matter between `+++` lines, then Markdown."""

import tomllib
from functools import cache
from typing import Literal, NamedTuple

from pallint.catalog import RULES_FOLDER
from pallint.findings import Evidence, Finding, Fix, Place, Related, Severity
from pallint.target import Backend


class Rule(NamedTuple):
    code: str
    name: str
    severity: Severity
    summary: str
    help: str
    backends: tuple[Backend, ...]
    jax: str  # the releases that it applies to, such as ">=0.12.1"; empty for all
    evidence: tuple[Evidence, ...]  # the depths that can find it
    fix: Literal["none", "safe", "unsafe", "mixed"]
    messages: tuple[str, ...]  # regular expressions for the JAX errors that it explains
    page: str

    def finding(
        self,
        place: Place,
        message: str,
        *,
        evidence: Evidence = "static",
        severity: Severity | None = None,
        help: str | None = None,
        related: tuple[Related, ...] = (),
        fix: Fix | None = None,
    ) -> Finding:
        severity, help = severity or self.severity, help or self.help
        return Finding(self.code, self.name, severity, evidence, message, help, place, related, fix)


@cache
def rule(name: str) -> Rule:
    """The rule with this name. Only its own page is read."""
    _, front, page = (RULES_FOLDER / f"{name}.md").read_text(encoding="utf-8").split("+++\n", 2)
    data = tomllib.loads(front)
    return Rule(
        code=data["code"],
        name=name,
        severity=data["severity"],
        summary=data["summary"],
        help=data["help"],
        backends=tuple(data.get("backends", ())),
        jax=data.get("jax", ""),
        evidence=tuple(data["evidence"]),
        fix=data.get("fix", "none"),
        messages=tuple(data.get("messages", ())),
        page=page.strip(),
    )


@cache
def all_rules() -> tuple[Rule, ...]:
    """Every rule, in the order of the codes."""
    return tuple(sorted(rule(path.stem) for path in RULES_FOLDER.glob("*.md")))
