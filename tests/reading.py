"""The static checks and their fixes on a string, without the command line."""

import re
import textwrap

from pallint.checks.runner import check_source
from pallint.fix.edits import EditSet, splice
from pallint.phrases import headline
from pallint.source.text import Source
from pallint.target import NEWEST_JAX, Target
from tests.releases import LAST_WITH_TRITON

FILENAME = "/nowhere/kernel.py"
IMPORTS = """\
import functools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
"""
BACKEND_IMPORTS = {
    "pltpu.": "from jax.experimental.pallas import tpu as pltpu\n",
    "plgpu.": "from jax.experimental.pallas import mosaic_gpu as plgpu\n",
    "plt.": "from jax.experimental.pallas import triton as plt\n",
}
DEFAULT_TARGET = Target(jax_version=LAST_WITH_TRITON)  # it has every backend
MOST_PASSES = 6


def program(body):
    """A snippet with the imports that it assumes."""
    backends = "".join(line for alias, line in BACKEND_IMPORTS.items() if alias in body)
    return IMPORTS + backends + textwrap.dedent(body)


def findings(text, target=DEFAULT_TARGET, *, deprecations=False):
    skip = () if deprecations else ("deprecated-api",)
    return check_source(Source(FILENAME, text), target, skip).findings


def names(body, target=DEFAULT_TARGET):
    return [finding.name for finding in findings(program(body), target)]


def apply_once(text, found):
    edits = EditSet()
    for finding in found:
        if finding.fix:
            edits.add(finding.fix)
    return splice(Source(FILENAME, text), edits.edits)


def fixed(text, target=DEFAULT_TARGET, **options):
    """`text` after every fix, the unsafe ones too."""
    for _ in range(MOST_PASSES):
        before, text = text, apply_once(text, findings(text, target, **options))
        if text == before:
            return text
    raise AssertionError("the fixes do not settle")


def target_of(fixture):
    version = next(filter(fixture.applies_to, (NEWEST_JAX, LAST_WITH_TRITON, (0, 10, 2))))
    return Target(fixture.target, (fixture.chip,) if fixture.chip else (), version)


def fixture_findings(fixture, text=None):
    deprecations = fixture.rule == "deprecated-api"
    return findings(text or fixture.text, target_of(fixture), deprecations=deprecations)


def fixed_fixture(fixture):
    """What the `fixed*.py` beside a bad fixture should hold, or None if pallint has no fix."""
    text = re.sub(r"  # (expect|traced): \S+|^# error: .*\n", "", fixture.text, flags=re.M)
    result = fixed(text, target_of(fixture), deprecations=fixture.rule == "deprecated-api")
    return None if result == text else result


def fixed_path(fixture):
    return fixture.path.with_name(fixture.path.name.replace("bad", "fixed", 1))


def assert_readable(found):
    """Each message is one short sentence as it was written, with nothing cut from it."""
    for each in found:
        assert headline(each.message) == (each.message, "") and len(each.message) <= 200, each
        is_quoted = each.is_raised or each.severity == "note"
        assert is_quoted or not any(note.startswith(each.message[:40]) for note in each.notes), each
        assert is_quoted or not re.search(r"grid step \(|iteration \d|device \d", each.message), (
            each
        )
        assert len(each.briefly().related) <= 4
