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
    if not selected:
        _explain_error(query, output_format)
    elif output_format == "json":
        _write_json([_as_json(rule) for rule in selected])
    elif len(selected) > 1:
        write(sys.stdout, rule_table(selected))
    else:
        _show(rule_page(selected[0]))


def _explain_error(text: str, output_format: str) -> None:
    from pallint.trace.findings.pasted import explain_error

    found = explain_error(text)
    if not found.diagnoses:
        if re.fullmatch(r"[\w-]+", text):
            require_known([text])
        raise PallintError(f"no rule explains this error; `{found.command}` finds its line")
    helps = {
        each: each.workaround(found.text, found.backend)
        or each.rule.help_for(each.cause_name, found.backend)
        for each in found.diagnoses
    }
    if output_format == "json":
        extras = {each: {"cause": each.cause_name, "help": help} for each, help in helps.items()}
        _write_json([_as_json(each.rule) | extra for each, extra in extras.items()])
        return
    if found.operation:
        lead = f"pallint does not know this error, only that it comes from `{found.operation}`. "
    else:
        lead = "Several mistakes give this error. " if len(helps) > 1 else ""
    listed = "".join(
        f"- **{each.rule.name}**: {each.entry.summary} {help}\n" for each, help in helps.items()
    )
    pages = "\n".join(map(rule_page, dict.fromkeys(each.rule for each in helps)))
    _show(f"{listed}\n{lead}`{found.command}` finds the line.\n\n{pages}")


def _as_json(rule: Rule) -> dict[str, object]:
    causes = [each._asdict() | {"help_on": dict(each.help_on)} for each in rule.causes]
    changed = {"messages": rule.all_messages, "help_on": dict(rule.help_on), "causes": causes}
    return rule._asdict() | changed


def _write_json(rules: list[dict[str, object]]) -> None:
    write(sys.stdout, json.dumps(rules, indent=2) + "\n")


def _show(markdown: str) -> None:
    if wants_color(sys.stdout):
        from rich.console import Console
        from rich.markdown import Markdown

        console = Console(force_terminal=True)
        with console.capture() as capture:
            console.print(Markdown(markdown, code_theme="ansi_dark"), width=min(console.width, 100))
        markdown = capture.get()
    write(sys.stdout, markdown)
