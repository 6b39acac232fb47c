"""A claim that a line will not lower falls only if that line has been lowered, for every caller."""

import pytest

from pallint.catalog.rules import rule
from pallint.trace.files import Files
from pallint.trace.findings.refuted import unrefuted
from pallint.trace.session import run_program

PROGRAM = """
    def kernel(x_ref, o_ref, *, is_sorted=False):
        if x_ref.shape[0] > 4:  # refuted
            o_ref[...] = x_ref[...]  # refuted
        if is_sorted:
            o_ref[...] = jnp.sort(x_ref[...])  # stands
            return
        o_ref[...] = jnp.sort(x_ref[...]) if is_sorted else x_ref[...]  # stands
        o_ref[...] += 1  # refuted

    def shared(x_ref, o_ref):
        o_ref[...] = x_ref[...]  # stands

    def sometimes(x_ref, o_ref):
        o_ref[...] = x_ref[...][:8]  # stands

    def never_called(x):
        return pl.pallas_call(shared, x)(x)  # stands

    x = jnp.ones((8, 128))
    pl.pallas_call(kernel, x)(x)  # refuted
    pl.pallas_call(shared, x)(x)
    for y in (x, jnp.ones((16, 128))):
        pl.pallas_call(sometimes, y)(y)
"""


@pytest.fixture(scope="module")
def program(shared_project):
    filename = shared_project.write("program.py", PROGRAM)
    return Files()[filename], run_program([filename], shared_project.options()).lowered


def claims(file, mark, name="unsupported-primitive"):
    """One for each marked line: about its `jnp.sort`, or else about all of it."""
    found = []
    for row, line in enumerate(file.source.text.split("\n"), 1):
        if line.endswith(mark):
            sorts = [call for call in file.calls if call.lineno == row and "sort(" in line]
            node = (sorts or [n for n in file.parents if getattr(n, "lineno", 0) == row])[0]
            found.append(rule(name).finding(file.place_of(node), "will not lower"))
    assert found
    return found


def test_a_claim_about_a_lowered_line_falls(program):
    file, lowered = program
    assert unrefuted(claims(file, "# refuted"), lowered, [file.source.filename]) == []


def test_other_branches_and_other_callers_keep_their_claims(program):
    file, lowered = program
    standing = claims(file, "# stands")
    assert unrefuted(standing, lowered, [file.source.filename]) == standing


def test_lowering_says_nothing_of_a_silent_mistake(program):
    file, lowered = program
    silent = claims(file, "# refuted", "read-before-init")
    assert unrefuted(silent, lowered, [file.source.filename]) == silent
