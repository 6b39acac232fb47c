"""What `check` and `fix` were asked to look at."""

import os
import sys
from collections.abc import Sequence

from pallint.cli.streams import progress_line, say
from pallint.errors import PallintError
from pallint.lint.deeper import Depth, check_traced
from pallint.lint.outcome import Outcome, check_inputs
from pallint.project.discovery import Input, discover
from pallint.project.project import Project
from pallint.source.loading import Documents


class Invocation:
    def __init__(
        self, project: Project, depth: Depth, paths: Sequence[str], stdin_filename: str | None
    ) -> None:
        if (depth.variants or depth.prove_all) and not depth.runs_code:
            option = "--variants" if depth.variants else "--prove-all"
            raise PallintError(f"{option} needs --trace or --entry")
        self.project, self.depth = project, depth
        self.stdin: bytes | None = None
        if "-" in paths or (stdin_filename and not paths):
            self.inputs = self._from_stdin(paths, os.path.abspath(stdin_filename or "-"))
        elif stdin_filename:
            raise PallintError("--stdin-filename goes with the path `-`, and with no other")
        else:
            self.inputs, warnings = discover(project, paths or ["."])
            if not self.inputs and not depth.entries and not project.choices.force_exclude:
                warnings.append("no Python files or notebooks were found")
            for warning in warnings:
                say(warning, "warning")

    def _from_stdin(self, paths: Sequence[str], filename: str) -> list[Input]:
        if len(paths) > 1:
            raise PallintError("`-` reads standard input, and cannot be mixed with other paths")
        if self.depth.runs_code:
            raise PallintError("tracing imports files, so it cannot read standard input")
        self.stdin = sys.stdin.buffer.read() if sys.stdin else b""
        return [] if self.project.skips_named(filename) else [Input(filename, data=self.stdin)]

    def replace_stdin(self, data: bytes) -> None:
        self.stdin = data
        self.inputs = [each._replace(data=data) for each in self.inputs]

    @property
    def filenames(self) -> list[str]:
        return [each.filename for each in self.inputs]

    def documents(self) -> Documents:
        return Documents({name: data for name, _, data in self.inputs if data is not None})

    def check(self) -> Outcome:
        if not self.depth.runs_code:
            return check_inputs(self.project, self.inputs)
        with progress_line() as progress:
            return check_traced(self.project, self.inputs, self.depth, progress)
