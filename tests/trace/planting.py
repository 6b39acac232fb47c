"""The programs in `planted/`: one bug in each function, and in its comment the cure.

A marked line ends with `# STAGE RULE: OLD -> NEW`. No finding may point at a line that ends with
`# innocent`.
"""

import re
from pathlib import Path
from typing import NamedTuple

MARK = re.compile(r"  # (trace|lower|compile) ([\w-]+): (.+) -> (.+)$")
WIDEST_SPAN = 6


class Bug(NamedTuple):
    row: int
    stage: str
    rule: str
    function: str


def planted(backend):
    """The program with its bugs, the corrected program, and the bugs."""
    bad, good, bugs, function = [], [], [], ""
    text = (Path(__file__).parent / "planted" / f"{backend}.txt").read_text()
    for row, line in enumerate(text.split("\n"), 1):
        function = line[4:].partition("(")[0] if line.startswith("def ") else function
        mark = MARK.search(line)
        bad.append(line[: mark.start()] if mark else line)
        good.append(bad[-1].replace(mark[3], mark[4]) if mark else line)
        if mark:
            assert good[-1] != bad[-1]
            bugs.append(Bug(row, mark[1], mark[2], function))
    return "\n".join(bad), "\n".join(good), bugs


def rows_of(finding):
    """The lines of the finding's own file that it points at, narrowly enough to be of use."""
    places = [finding.place, *(note.place for note in finding.briefly().related)]
    spans = [place.span for place in places if place.filename == finding.place.filename]
    rows = [range(span.start.row, span.end.row + 1) for span in spans]
    return {row for each in rows if len(each) <= WIDEST_SPAN for row in each}
