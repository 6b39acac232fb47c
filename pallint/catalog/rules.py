"""Rule pages: TOML front matter between `+++` lines, then Markdown."""

import tomllib
from functools import cache
from typing import Any, Literal, NamedTuple

from pallint.catalog import RULES_FOLDER
from pallint.findings import Evidence, Finding, Fix, Place, Related, Severity
from pallint.phrases import headline
from pallint.target import Backend

Sign = tuple[tuple[str, str | bool], ...]  # facts about an error, each with a pattern or a truth


class Cause(NamedTuple):
    """One way to break a rule, with a remedy of its own."""

    name: str
    formerly: tuple[str, ...]
    summary: str
    help: str
    help_on: tuple[tuple[Backend, str], ...]  # for the backends on which the remedy differs
    backends: tuple[Backend, ...]
    messages: tuple[str, ...]
    operations: tuple[str, ...]
    places: tuple[str, ...]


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
    help_on: tuple[tuple[Backend, str], ...] = ()
    causes: tuple[Cause, ...] = ()
    formerly: tuple[str, ...] = ()  # the rules that earlier releases reported it under
    is_help_general: bool = False  # it lists remedies for several mistakes, so no finding shows it
    is_error_general: bool = False  # JAX raises it outside kernels too
    # For the deeper checks; docs/contributing.md explains each.
    fails: Literal["to lower", "silently"] | None = None
    places: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    leads_to: tuple[str, ...] = ()
    about_the_code: tuple[str, ...] = ()
    signs: tuple[Sign, ...] = ()
    disguises: tuple[tuple[str, str], ...] = ()

    @property
    def all_messages(self) -> tuple[str, ...]:
        return (*self.messages, *(text for each in self.causes for text in each.messages))

    def cause(self, name: str) -> Cause:
        return {each.name: each for each in self.causes}[name]

    def applies_to(self, backend: str | None) -> bool:
        return backend is None or not self.backends or backend in self.backends

    def help_for(self, cause: str | None, backend: str | None) -> str:
        source = self.cause(cause) if cause else self
        return next((text for on, text in source.help_on if on == backend), source.help)

    def finding(
        self,
        place: Place,
        message: str,
        *,
        evidence: Evidence = "static",
        severity: Severity | None = None,
        cause: str | None = None,
        backend: str | None = None,
        help: str | None = None,
        related: tuple[Related, ...] = (),
        fix: Fix | None = None,
        label: str = "",
    ) -> Finding:
        """`help` is a remedy from the facts of this finding. It replaces that of the page."""
        if help is None:
            help = "" if self.is_help_general and not cause else self.help_for(cause, backend)
        names = (self.cause(cause) if cause else self).formerly
        message, rest = headline(message)
        return Finding(
            *(self.code, self.name, severity or self.severity, evidence, message, help, place),
            related=related,
            fix=fix,
            label=label,
            cause=cause,
            formerly=tuple(name for name in names if rule(name).applies_to(backend)),
        ).with_notes(rest)


@cache
def rule(name: str) -> Rule:
    """The rule with this name. Only its own page is read."""
    _, front, page = (RULES_FOLDER / f"{name}.md").read_text(encoding="utf-8").split("+++\n", 2)
    data = tomllib.loads(front)
    causes = tuple(_cause(key, table, data) for key, table in data.get("causes", {}).items())
    about_the_code = data.get("about_the_code", ())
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
        help_on=tuple(data.get("help_on", {}).items()),
        causes=causes,
        formerly=tuple(data.get("formerly", ())),
        is_help_general=data.get("is_help_general", False),
        is_error_general=data.get("is_error_general", False),
        fails=data.get("fails"),
        places=tuple(data.get("places", ())),
        operations=tuple(data.get("operations", ())),
        leads_to=tuple(data.get("leads_to", ())),
        about_the_code=("",) if about_the_code is True else tuple(about_the_code),
        signs=tuple(tuple(each.items()) for each in data.get("signs", ())),
        disguises=tuple(data.get("disguises", {}).items()),
    )


def _cause(name: str, data: dict[str, Any], page: dict[str, Any]) -> Cause:
    return Cause(
        name=name,
        formerly=tuple(data.get("formerly", page.get("formerly", ()))),
        summary=data["summary"],
        help=data["help"],
        help_on=tuple(data.get("help_on", {}).items()),
        backends=tuple(data.get("backends", page.get("backends", ()))),
        messages=tuple(data.get("messages", ())),
        operations=tuple(data.get("operations", ())),
        places=tuple(data.get("places", page.get("places", ()))),
    )


@cache
def all_rules() -> tuple[Rule, ...]:
    """Every rule, in the order of the codes."""
    return tuple(sorted(rule(path.stem) for path in RULES_FOLDER.glob("*.md")))
