import libcst as cst
import pytest

from pallint.names.imports import spell
from pallint.source.site import Site
from pallint.source.syntax import SyntaxTree
from pallint.source.text import Source
from pallint.source.walk import walk

PL = "from jax.experimental import pallas as pl\n"
DS = "jax.experimental.pallas.ds"
INT32 = "jax.numpy.int32"
TRITON_LOAD = "jax.experimental.pallas.triton.load"


def marks(text):
    """The site of each `HERE`."""
    return [
        Site(node, chunk)
        for chunk in SyntaxTree(Source("/a.py", text)).chunks
        for node in walk(chunk.module)
        if isinstance(node, cst.Name) and node.value == "HERE"
    ]


def written(text, qualified):
    (site,) = marks(text)
    spelled = spell(site, qualified)
    if spelled is None:
        return None
    name, edits = spelled
    for edit in edits:
        at = site.source.offset(edit.span.start)
        text = text[:at] + edit.content + text[at:]
    return text.replace("HERE", name)


@pytest.mark.parametrize(
    ("imports", "qualified", "expected"),
    [
        (PL, DS, "pl.ds"),
        (PL, "jax.pallas.ds", "pl.ds"),
        ("from jax import pallas\n", DS, "pallas.ds"),
        ("import jax.experimental.pallas as p\n", DS, "p.ds"),
        ("import jax.experimental.pallas\n", DS, DS),
        ("import jax.pallas.tpu\n", DS, "jax.pallas.ds"),
        (PL + "from jax.experimental.pallas import ds\n", DS, "ds"),
        ("import jax\n", INT32, INT32),
        ("import jax\nfrom jax import numpy as xp\n", INT32, "xp.int32"),
        (f"try:\n    {PL}except ImportError:\n    pl = None\n", DS, "pl.ds"),
    ],
)
def test_an_import_in_scope_is_used(imports, qualified, expected):
    assert written(f"{imports}HERE\n", qualified) == f"{imports}{expected}\n"


@pytest.mark.parametrize(
    ("before", "qualified", "after"),
    [
        (f"{PL}import os\nHERE", INT32, f"{PL}import jax.numpy as jnp\nimport os\njnp.int32"),
        ("import jax  # why\r\nHERE", DS, f"import jax  # why\r\n{PL[:-1]}\r\npl.ds"),
        (
            "import jax.experimental.pallas as pl\nHERE",
            TRITON_LOAD,
            "import jax.experimental.pallas as pl\n"
            "import jax.experimental.pallas.triton as pltriton\npltriton.load",
        ),
        (
            "from jax.pallas import tpu as pltpu\nHERE",
            DS,
            "from jax.pallas import tpu as pltpu\nfrom jax import pallas as pl\npl.ds",
        ),
        (
            f"{PL}def f(pl):\n    HERE",
            DS,
            f"{PL}from jax.experimental import pallas\ndef f(pl):\n    pallas.ds",
        ),
        (
            f"def f():\n    {PL}    HERE",
            INT32,
            f"def f():\n    {PL}    import jax.numpy as jnp\n    jnp.int32",
        ),
        (
            f"import jax\ndef g():\n    {PL}def f():\n    HERE",
            DS,
            f"import jax\n{PL}def g():\n    {PL}def f():\n    pl.ds",
        ),
    ],
)
def test_a_missing_import_is_added_in_the_style_of_the_file(before, qualified, after):
    assert written(before, qualified) == after


@pytest.mark.parametrize(
    "text",
    [
        "HERE",
        f"HERE\n{PL}",
        f"if TYPE_CHECKING:\n    {PL}HERE",
        "import jax; HERE",
        "import jax\npl = pallas = 1\nHERE",
    ],
)
def test_no_spelling_where_none_is_safe(text):
    assert written(text, DS) is None


def test_two_sites_share_one_edit():
    first, second = marks(f"{PL}def f():\n    HERE\nimport jax.experimental.pallas.tpu as t\nHERE")
    assert spell(first, TRITON_LOAD) == spell(second, TRITON_LOAD)
