"""Rewrites the generated files: `python -m tests.refresh`. Read the diff before committing it."""

from pallint.catalog.rules import all_rules
from tests.fixture_files import ROOT, fixtures
from tests.reading import fixed_fixture, fixed_path

RULE_LIST = ROOT / "docs" / "rules.md"
FAMILIES = [
    "pallint itself, and JAX's API",
    "Index maps and BlockSpecs",
    "Launches and kernel signatures",
    "Refs and traced values",
    "Printing",
    "Semaphores and DMA",
    "TPU",
    "Triton",
    "Mosaic GPU",
    "Wrong results without an error",
]
INTRODUCTION = """\
# Rules

`pallint explain CODE` shows a rule's page. "Found by" names the depths that can find it: `static`
is plain `pallint check`, `traced` and `simulated` [run your code](running.md), and `compiled` adds
[the chip's compiler](tuning.md#compiling). A `mixed` fix is safe in some cases only.

An `error` will fail or compute the wrong thing, and a `warning` is very probably a mistake. Both
fail a check. A `note` is advice, or says what was not checked.
"""


def rule_list():
    text = INTRODUCTION
    for digit, family in enumerate(FAMILIES):
        text += f"\n## {family}\n\n| Code | Rule | Severity | Found by | Fix | Summary |\n"
        text += "|---|---|---|---|---|---|\n"
        for rule in all_rules():
            if rule.code[3] == str(digit):
                link = f"[{rule.name}](../rules/{rule.name}.md)"
                fix = "" if rule.fix == "none" else rule.fix
                cells = rule.code, link, rule.severity, ", ".join(rule.evidence), fix, rule.summary
                text += f"| {' | '.join(cells)} |\n"
    return text


def main():
    RULE_LIST.write_text(rule_list(), encoding="utf-8")
    for fixture in fixtures("bad*.py"):
        text = fixed_fixture(fixture)
        if text is None:
            fixed_path(fixture).unlink(missing_ok=True)
        else:
            fixed_path(fixture).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
