"""Runs pallint's command line on files in a temporary project."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from pallint.cli import pallint
from pallint.lint.jobs import run_job

HEADER = "from jax.experimental import pallas as pl\n"
BAD_LINE = "spec = pl.BlockSpec((8, 128), lambda i: (i / 2, 0))"
BAD = f"{HEADER}{BAD_LINE}\n"  # PAL101 from 2:42 to 2:47, with a safe fix
GOOD = BAD.replace("/", "//")
COMMAND = [sys.executable, "-m", "pallint"]
_OUTSIDE = ("VIRTUAL_ENV", "CONDA_PREFIX", "FORCE_COLOR", "NO_COLOR", "GITHUB_WORKSPACE")


def clean_environment(**more):
    kept = {name: value for name, value in os.environ.items() if name not in _OUTSIDE}
    return kept | more


class Folder:
    def __init__(self, path, files=None):
        self.path = Path(path)
        (self.path / ".git").mkdir(parents=True, exist_ok=True)
        self.checked = []  # the files that the last command did not take from the cache
        for name, content in (files or {}).items():
            self.write(name, content)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def run(self, *arguments, input=None, env=None, cwd="."):
        """In this process and without workers, which saves an import of libcst each time."""
        self.checked = []
        environment = dict.fromkeys(_OUTSIDE) | {"PALLINT_DEBUG": "1"} | (env or {})
        with chdir(self.path / cwd), mock.patch("pallint.lint.workers.run_jobs", self._run_jobs):
            return CliRunner().invoke(pallint, arguments, input, environment, False)

    def _run_jobs(self, jobs):
        self.checked += [os.path.relpath(job.filename, self.path) for job in jobs]
        return [run_job(job) for job in jobs]

    def findings(self, *arguments, **options):
        result = self.run("check", "--output-format", "json", *arguments, **options)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)

    def found(self, *arguments, **options):
        """Each finding as `file:row:code`."""
        return [
            f"{os.path.relpath(f['filename'], self.path)}:{f['location']['row']}:{f['code']}"
            for f in self.findings(*arguments, **options)
        ]

    def spawn(self, *arguments, command=COMMAND, **options):
        """As a real process."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": clean_environment()}
        options = {"cwd": self.path, "text": True, "timeout": 120} | pipes | options
        return subprocess.run([*command, *arguments], **options)

    def spawn_with(self, prelude, *arguments, **options):
        """As a real process that first runs `prelude`, to bring about a fault."""
        program = f"{prelude}\nfrom pallint.cli import main\nmain()"
        return self.spawn(*arguments, command=[sys.executable, "-P", "-c", program], **options)


def notebook(*cells, **dump_options):
    """A notebook's text. A cell that starts with `md:` is Markdown."""

    def cell(index, text):
        source = text.removeprefix("md:").splitlines(keepends=True)
        shared = {"id": f"c{index}", "metadata": {}, "source": source}
        if text.startswith("md:"):
            return {"cell_type": "markdown", **shared}
        return {"cell_type": "code", "execution_count": None, "outputs": [], **shared}

    content = [cell(*numbered) for numbered in enumerate(cells)]
    document = {"cells": content, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False} | dump_options) + "\n"
