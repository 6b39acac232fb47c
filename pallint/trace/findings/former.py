"""The names under which the first release reported an error, by `rules/former-messages.toml`."""

import re
import tomllib
from functools import cache
from typing import Any

from pallint.catalog import RULES_FOLDER
from pallint.findings import Finding
from pallint.trace.findings.api_errors import API_RULES
from pallint.worker.protocol import Failure


def with_former_names(finding: Finding, failure: Failure) -> Finding:
    is_unchanged = finding.name in API_RULES or _table().get(finding.name, {}).get("unchanged")
    names = [] if failure.rule or is_unchanged else _names_then(failure)
    has_moved = finding.name not in names
    return finding._replace(formerly=(*finding.formerly, *names)) if has_moved else finding


def _names_then(failure: Failure) -> list[str]:
    text = f"{failure.traceback}\n{failure.operation}\n{failure.text}"
    backend = failure.context.backend if failure.context else None
    matches, sometimes = [], []
    for former, entry in _table().items() if failure.subject else ():
        if backend is None or backend in entry.get("backends", [backend]):
            found = (each for each in entry["messages"] if re.search(each, text, re.S))
            matches += [(len(each), former) for each in found]
            if "sometimes" in entry and re.search(entry["sometimes"], text):
                sometimes.append(former)
    unknown = "kernel-rejected" if failure.context else "trace-failed"
    _, usual = max(matches, key=lambda match: match[0], default=(0, unknown))
    return [usual, *sometimes]


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads((RULES_FOLDER / "former-messages.toml").read_text(encoding="utf-8"))
