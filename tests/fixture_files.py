"""The programs in `fixtures/`, and what their comments say about them."""

import re
from pathlib import Path

from pallint.target import in_range
from pallint.worker.conventions import has_triton

ROOT = Path(__file__).parent.parent
HEADER = re.compile(r"^# (target|chip|jax|judge|error|cause|source|only): (.+)$", re.M)


class Fixture:
    def __init__(self, path):
        self.path = path
        self.rule = path.parent.name
        self.text = path.read_text(encoding="utf-8")
        self.is_bad = path.name.startswith("bad")
        self.header = dict(HEADER.findall(self.text))
        self.target = self.header["target"]
        self.chip = self.header.get("chip")
        self.judge = self.header.get("judge", "lower")
        self.causes = self.header.get("cause", "").split()

    def __repr__(self):
        return f"{self.rule}/{self.path.stem}"

    @property
    def expected(self):
        """The (row, rule) of each `# expect:` comment: what reading alone must report."""
        return self._marked("expect")

    @property
    def traced(self):
        """The (row, rule) of each `# traced:` comment: what only a deeper check finds."""
        return self._marked("traced")

    def _marked(self, mark):
        rows = enumerate(self.text.split("\n"), 1)
        return {(row, name) for row, line in rows for name in re.findall(rf"# {mark}: (\S+)", line)}

    def applies_to(self, version):
        has_backend = self.target != "triton" or has_triton(version)
        return has_backend and in_range(version, self.header.get("jax", ""))


def fixtures(pattern="*.py"):
    return [Fixture(path) for path in sorted((ROOT / "fixtures").glob(f"*/{pattern}"))]
