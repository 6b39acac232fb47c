"""`pallint explain`."""

import json
import re
import sys

import click

from pallint.catalog.rules import Rule, all_rules
from pallint.cli.options import complete_rule
from pallint.cli.streams import wants_color, write
from pallint.errors import PallintError
from pallint.project.selection import require_known, rules_matching
from pallint.report.pages import rule_page, rule_table


@click.command(context_settings={"ignore_unknown_options": True})  # TEXT may start with a dash
@click.argument("words", nargs=-1, metavar="[CODE | NAME | TEXT]", shell_complete=complete_rule)
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text")
def explain(words: tuple[str, ...], output_format: str) -> None:
    """Show a rule's page, or the rule behind a JAX error.

    TEXT is a pasted error or traceback, and `-` reads one from standard input. With no argument,
    or with a code prefix, it lists the rules.
    """
    text = sys.stdin.buffer.read().decode(errors="replace") if words == ("-",) else " ".join(words)
    query = text.strip() if words else "ALL"
    selected = [rule for rule in all_rules() if rule.name in rules_matching(query)]
    rules = selected or _rules_behind(query)
    if output_format == "json":
        write(sys.stdout, json.dumps([_as_json(rule) for rule in rules], indent=2) + "\n")
    elif len(selected) > 1:
        write(sys.stdout, rule_table(rules))
    else:
        _show(_choice_between(rules) + "\n".join(map(rule_page, rules)))


def _as_json(rule: Rule) -> dict[str, object]:
    causes = [each._asdict() | {"help_on": dict(each.help_on)} for each in rule.causes]
    return rule._asdict() | {"help_on": dict(rule.help_on), "causes": causes}


def _choice_between(rules: list[Rule]) -> str:
    if len(rules) < 2:
        return ""
    listed = "".join(f"- {rule.name}: {rule.summary}\n" for rule in rules)
    return f"Several mistakes give this error; `pallint run SCRIPT` tells which.\n\n{listed}\n"


def _rules_behind(text: str) -> list[Rule]:
    from pallint.trace.findings.diagnose import rules_for_text

    if rules := rules_for_text(text):
        return rules
    if re.fullmatch(r"[\w-]+", text):
        require_known([text])
    raise PallintError("no rule explains this error; `pallint run SCRIPT` finds the line behind it")


def _show(markdown: str) -> None:
    if wants_color(sys.stdout):
        from rich.console import Console
        from rich.markdown import Markdown

        console = Console(force_terminal=True)
        with console.capture() as capture:
            console.print(Markdown(markdown, code_theme="ansi_dark"), width=min(console.width, 100))
        markdown = capture.get()
    write(sys.stdout, markdown)
