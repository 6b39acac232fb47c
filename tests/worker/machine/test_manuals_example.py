"""The architecture page's table of events is the machine's own."""

import re
import runpy

from pallint.worker.compat.launches import decode
from pallint.worker.machine.events import Access, Race
from pallint.worker.machine.launching import execute
from tests.fixture_files import ROOT
from tests.worker.launches import capture
from tests.worker.pairs import ones


def row_of(event):
    task = getattr(event, "task", None)
    end = str(task.seen[event.actor]) if task else ""
    return str(event.time), str(event.op.location.row), type(event).__name__, end


def test_the_double_buffered_copy_has_the_events_that_the_manual_shows():
    copy = runpy.run_path(str(ROOT / "examples" / "double_buffer.py"))["copy"]
    (launch,) = capture(lambda: copy(ones(2, 8, 128)))
    run = execute(decode(launch))
    (actor,) = run.teams
    events = sorted([*run.all(Access), *actor.trace], key=lambda event: event.time)
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    shown = re.findall(r"^\| (\d+) \| (\d+) \| `(\w+)`.*\| ?(\d*) \|$", page, re.M)
    assert [row_of(event) for event in events] == shown
    assert [(race.first.time, race.second.time) for race in run.all(Race)] == [(2, 7)]
