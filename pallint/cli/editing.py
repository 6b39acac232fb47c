"""The actions that change files, or show how they would."""

import os
import sys

from pallint.cli.options import Output
from pallint.cli.reporting import final_code, report
from pallint.cli.request import Invocation
from pallint.cli.streams import say, write, write_file
from pallint.fix.fixer import Plan, plan_fixes
from pallint.fix.ignores import plan_ignores
from pallint.fix.patch import patch_folder, unified_diff
from pallint.fix.write import write_changes
from pallint.lint.outcome import Outcome, exit_code
from pallint.phrases import counted
from pallint.report import FOR_PEOPLE
from pallint.report.terminal import printable, printable_lines, short_path


def print_patch(request: Invocation, output: Output, unsafe: bool) -> int:
    """Prints the patch, or the findings in a machine format, and returns the exit code."""
    outcome = request.check()
    if (output.output_format or "full") not in FOR_PEOPLE:
        return report(request.project, output, outcome, request.documents())
    plan = plan_fixes(request.project, request.inputs, outcome, unsafe=unsafe)
    folder = patch_folder(request.project, plan.changes)
    patch = b"".join(unified_diff(change, folder) for change in plan.changes)
    if not os.path.samefile(folder, request.project.folder):
        say(f"the patch applies in {folder}", "note")
    if output.output_file:
        write_file(output.output_file, patch)
    elif sys.stdout.isatty():
        write(sys.stdout, "\n".join(printable_lines(patch.decode(errors="replace"))))
    else:
        write(sys.stdout, patch)
    if not output.quiet:
        say("\n".join([_patch_summary(plan, outcome, unsafe), *outcome.coverage_lines]))
    code = max(int(bool(patch)), exit_code(outcome.findings), _explain_refusals(plan))
    return final_code(code, outcome, output)


def _patch_summary(plan: Plan, outcome: Outcome, unsafe: bool) -> str:
    fixes = [finding.fix for finding in outcome.findings]
    held_back = 0 if unsafe else sum(fix.applicability == "unsafe" for fix in fixes if fix)
    lines = [
        f"Would fix {_extent(plan)}; --apply writes it." if plan.changes else "Nothing to fix."
    ]
    if held_back:
        lines.append(f"--unsafe would fix {counted(held_back, 'more finding')}.")
    if unfixable := fixes.count(None):
        lines.append(f"`pallint check` shows {counted(unfixable, 'finding')} with no fix.")
    return "\n".join(lines)


def apply_fixes(request: Invocation, output: Output, unsafe: bool) -> int:
    outcome = request.check()
    plan = plan_fixes(request.project, request.inputs, outcome, unsafe=unsafe)
    return _carry_out(request, output, outcome, plan, "Fixed")


def add_ignores(request: Invocation, output: Output) -> int:
    outcome = request.check()
    return _carry_out(request, output, outcome, plan_ignores(request.inputs, outcome), "Suppressed")


def _carry_out(request: Invocation, output: Output, outcome: Outcome, plan: Plan, verb: str) -> int:
    """Write the plan and report what remains. Text from standard input goes to standard output."""
    stream = sys.stdout
    if request.stdin is None:
        plan = write_changes(plan)
    else:
        text = plan.changes[0].after if plan.changes else request.stdin
        request.replace_stdin(text)
        write(sys.stdout, text)
        stream = sys.stderr
    remarks = [f"{verb} {_extent(plan)}."] if plan.changes else []
    remaining = request.check() if plan.changes else outcome
    code = report(request.project, output, remaining, request.documents(), remarks, stream)
    return max(code, _explain_refusals(plan))


def _extent(plan: Plan) -> str:
    findings = counted(sum(change.fixes for change in plan.changes), "finding")
    return f"{findings} in {counted(len(plan.changes), 'file')}"


def _explain_refusals(plan: Plan) -> int:
    for filename, cause in plan.refusals.items():
        say(f"{printable(short_path(filename))} was left as it is: {cause}", "error")
    return 2 if plan.refusals else 0
