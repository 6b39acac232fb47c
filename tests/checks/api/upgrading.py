"""Runs the API rules on a text, and applies their fixes until none is left."""

from pallint.checks.runner import check_source, static_checks
from pallint.fix.edits import EditSet, splice
from pallint.source.text import Source
from pallint.target import Target, parse_version

API_RULES = {"removed-api", "deprecated-api", "unknown-api", "unknown-keyword"}
PL = "from jax.experimental import pallas as pl\n"
TPU = "from jax.experimental.pallas import tpu as pltpu\n"
GPU = "from jax.experimental.pallas import mosaic_gpu as plgpu\n"
TRITON = "from jax.experimental.pallas import triton as pltriton\n"
JNP = "import jax.numpy as jnp\n"


def findings(text, version="0.12.1"):
    target = Target(jax_version=parse_version(version))
    skip = static_checks().keys() - API_RULES
    found = check_source(Source("/project/kernel.py", text), target, skip).findings
    assert {finding.name for finding in found} <= API_RULES, found
    return found


def flagged(text, version="0.12.1", rule="removed-api"):
    """The text under each finding of one rule."""
    source = Source("/project/kernel.py", text)
    return [source.slice(f.place.span) for f in findings(text, version) if f.name == rule]


def fixed(text, version="0.12.1", unsafe=False):
    for _ in range(10):
        chosen = EditSet()
        for finding in findings(text, version):
            if finding.fix and (unsafe or finding.fix.applicability == "safe"):
                chosen.add(finding.fix)
        if not chosen.edits:
            return text
        text = splice(Source("/project/kernel.py", text), chosen.edits)
        compile(text, "<fixed>", "exec", dont_inherit=True)
    raise AssertionError(f"the fixes do not settle:\n{text}")
