"""The server's checks. They block, so they run outside its event loop."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from pallint.findings import Finding
from pallint.fix.fixer import plan_fixes
from pallint.lint.baseline import baseline_file, without_baseline
from pallint.lint.deeper import Depth, check_program, check_traced
from pallint.lint.outcome import check_inputs
from pallint.lint.workers import Worker
from pallint.project.discovery import Input
from pallint.project.project import Choices, Project
from pallint.source.loading import Documents, encode_text
from pallint.source.text import Source


class Analysis(NamedTuple):
    findings: Sequence[Finding]
    texts: dict[str, str]  # what the files held; a finding is shown only while its file still does
    summary: str = ""


class Analyzer:
    """Reads the settings afresh for every check. Raises PallintError if they are bad."""

    def __init__(self) -> None:
        self.choices = Choices(no_cache=True, force_exclude=True)
        self.worker = Worker()

    def _project(self, filename: str) -> Project:
        return Project(self.choices, os.path.dirname(filename))

    def read(self, source: Source) -> Analysis:
        project, data = self._project(source.filename), encode_text(source.text)
        is_skipped = project.skips_named(source.filename)
        inputs = [] if is_skipped else [Input(source.filename, data=data)]
        findings = check_inputs(project, inputs, self.worker.run_all).findings
        analysis = _analysis(project, findings, Documents({source.filename: data}))
        analysis.texts[source.filename] = source.text
        return analysis

    def fix_all(self, source: Source) -> Source:
        project = self._project(source.filename)
        inputs = [Input(source.filename, data=encode_text(source.text))]
        outcome = check_inputs(project, inputs, self.worker.run_all)
        for change in plan_fixes(project, inputs, outcome, runner=self.worker.run_all).changes:
            fixed = Source.from_bytes(source.filename, change.after)
            # Text that the file's encoding cannot hold would come back as question marks.
            if Source.from_bytes(source.filename, change.before).text == source.text:
                return fixed
        return source

    def trace(self, filename: str, as_script: bool) -> Analysis:
        """Runs the file as it is saved."""
        project, documents = self._project(filename), Documents()
        documents.get(filename)  # now, since it may be saved again while it runs
        if as_script:
            outcome = check_program(project, [filename], Depth(trace=True))
        else:
            outcome = check_traced(project, [Input(filename)], Depth(trace=True))
        summary = "\n".join([*outcome.coverage_lines, *outcome.warnings])
        return _analysis(project, outcome.findings, documents)._replace(summary=summary)


def _analysis(project: Project, findings: Sequence[Finding], documents: Documents) -> Analysis:
    if baseline := baseline_file(project, None):
        findings = without_baseline(findings, baseline, documents)
    sources = (documents.cell(finding.place.filename, None) for finding in findings)
    return Analysis(findings, {source.filename: source.text for source in sources if source})
