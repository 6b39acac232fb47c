"""What hid a fixture's findings in pallint 0.2.0.

That release wrote `released/fixtures-0.2.0.json`, with `check --write-baseline` and an `--entry`
for each bad fixture. Only its line breaks were changed. Do not write it again.
"""

import json
from pathlib import Path

from pallint.lint.baseline import without_baseline
from pallint.lint.sifting import sift
from pallint.project.project import Choices, Project
from pallint.source.loading import Documents

BASELINE = json.loads((Path(__file__).parent / "released" / "fixtures-0.2.0.json").read_text())


def left_by_the_release(fixture, findings, folder):
    """The findings that its baseline, or its comments on the same lines, would no longer hide."""
    name = f"fixtures/{fixture.rule}/{fixture.path.name}"
    entries = [each | {"file": "k.py"} for each in BASELINE["findings"] if each["file"] == name]
    if not any(each["rule"] not in ("deprecated-api", "partial-check") for each in entries):
        return []  # it is newer, or that release found nothing in it
    path, baseline = folder / "k.py", folder / "baseline.json"
    moved = [each.moved(lambda at: at._replace(filename=str(path))) for each in findings]
    baseline.write_text(json.dumps(BASELINE | {"findings": entries}))
    path.write_text(fixture.text)
    left = without_baseline(moved, str(baseline), Documents())
    path.write_text("\n".join(commented(line, entries) for line in fixture.text.split("\n")))
    left += sift(Project(Choices(isolated=True)), moved, {}, [str(path)])
    return [(each.name, each.message) for each in left if each.severity != "note"]


def commented(line, entries):
    code = "".join(line.partition("#")[0].split())
    names = {each["rule"] for each in entries if code and each["line"].partition("#")[0] == code}
    return f"{line}  # pallint: ignore[{', '.join(sorted(names))}]" if names else line
