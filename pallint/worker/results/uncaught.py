"""Describes an exception that has ended a program, a test or an entry outside any launch."""

import os

from ..errors import failures
from ..process import frames
from ..process.state import STATE
from ..protocol import Failure, Location, error_text
from . import comparisons


def failure_of(error: BaseException) -> Failure:
    """Returns the record for the exception, and reports a wrong result that lies behind it."""
    raised = frames.raised_through(error)
    trail = frames.user_locations((frame.f_code, at) for frame, at in raised)
    if isinstance(error, SyntaxError) and error.filename and frames.is_user_file(error.filename):
        trail = (Location(os.path.abspath(error.filename), error.lineno or 1), *trail)
    subject, interpreted = None, failures.interpreted_at(error)
    if any(failures.is_in_pallas(frame) for frame, _ in raised) or interpreted is not None:
        subject = "pallas"
    elif not STATE.differentiating.isdisjoint(trail):
        subject = "gradient"
    return Failure(
        "program",
        error_text(error),
        (*(interpreted or ()), *trail),
        subject=subject,
        traceback=failures.traceback_tail(error),
        attempt=STATE.attempt.id if STATE.attempt else None,
        rule=failures.own_fault(error),
        is_told=failures.is_ending(error) or comparisons.report_wrong_result(error),
        is_deliberate=failures.is_deliberate(error),
    )
