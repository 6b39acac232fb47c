"""Recognises the errors for a name or a keyword that the installed JAX does not have."""

import re

from pallint.catalog.history import keyword_change, name_change
from pallint.catalog.pallas import MODULES, short_name
from pallint.catalog.rules import Cause, rule
from pallint.catalog.surface import surface
from pallint.target import NEWEST_JAX

API_RULES = ("removed-api", "unknown-api", "unknown-keyword")
_PALLAS = r"(?P<module>jax\.(?:experimental\.)?pallas(?:\.\w+)?)"
_MISSING_NAMES = (
    re.compile(rf"module '{_PALLAS}' has no attribute '(?P<name>\w+)'"),
    re.compile(rf"cannot import name '(?P<name>\w+)' from '{_PALLAS}'"),
    re.compile(r"No module named '(?P<module>jax\.experimental\.pallas)\.(?P<name>[\w.]+)'"),
)
_MISSING_MEMBER = re.compile(r"type object '(?P<owner>\w+)' has no attribute '(?P<name>\w+)'")
_UNEXPECTED_KEYWORD = re.compile(
    r"(?<![\w.])(?P<callee>\w+)(?:\.__init__)?\(\) "
    r"got an unexpected keyword argument '(?P<keyword>\w+)'"
)


def api_rule_name(text: str) -> str | None:
    for pattern in _MISSING_NAMES:
        if match := pattern.search(text):
            name = short_name(f"{match['module']}.{match['name']}") or ""
            return "removed-api" if name_change(name, NEWEST_JAX) else "unknown-api"
    if match := _MISSING_MEMBER.search(text):
        members = (f"{module}.{match['owner']}.{match['name']}" for module in MODULES)
        if any(name_change(member, NEWEST_JAX) for member in members):
            return "removed-api"
    if match := _UNEXPECTED_KEYWORD.search(text):
        return _for_keyword(match["callee"], match["keyword"])
    is_removed = any(re.search(each, text, re.S) for each in rule("removed-api").all_messages)
    return "removed-api" if is_removed else None


def api_cause(name: str, text: str) -> Cause | None:
    """The cause on the page of the rule `name` that has these words."""
    causes = rule(name).causes
    return next((c for c in causes if any(re.search(each, text) for each in c.messages)), None)


def unexpected_keyword(text: str) -> str | None:
    match = _UNEXPECTED_KEYWORD.search(text)
    return match["keyword"] if match else None


def _for_keyword(callee: str, keyword: str) -> str | None:
    # `plgpu.kernel` passes the keywords that it does not know on to its mesh.
    names = (callee, "kernel") if callee == "Mesh" else (callee,)
    callees = (f"{module}.{name}" for module in MODULES for name in names)
    if any(keyword_change(each, keyword) for each in callees):
        return "removed-api"
    # A function named `kernel` is more often the user's own.
    is_pallas = callee != "kernel" and any(callee in surface().members(m) for m in MODULES)
    return "unknown-keyword" if is_pallas else None
