"""One notebook under `pallint run`."""

import json
import subprocess
import sys

import pytest

CELLS = [
    "import asyncio, os\nawait asyncio.sleep(0)\nis_colab = 'colab' in str(get_ipython())",
    "from __future__ import annotations\nimport jax.numpy as jnp, beside\n"
    "from jax.experimental import pallas as pl\nx: Undefined = jnp.ones((8, 128))",
    "%env NAME=beside.py\n%cd ..\ndisplay(open('book/' + os.environ['NAME']).read())",
    "def copy(x_ref, y_ref):\n    y_ref[...] = x_ref[...]\n"
    "assert pl.pallas_call(copy, x)(x)[0, 0] == 1",
    "print('before')\nrows = x.no_such_thing\nprint('after')",
    "def scaled(x_ref, y_ref):\n    y_ref[...] = x_ref[...] * rows\npl.pallas_call(scaled, x)(x)",
    "def sums(x_ref, y_ref):\n    y_ref[...] = getattr(jnp, 'cumsum')(x_ref[...], 0)\n"
    "pl.pallas_call(sums, x)(x)",
]


@pytest.fixture(scope="module")
def done(shared_project):
    shared_project.write("book/beside.py", "NEIGHBOUR = 1", imports="")
    cells = [{"cell_type": "code", "source": text} for text in CELLS]
    shared_project.write("book/run.ipynb", json.dumps({"cells": cells}), imports="")
    command = [
        sys.executable,
        "-m",
        "pallint",
        "run",
        "--target=tpu",
        "--output-format=json",
        "book/run.ipynb",
    ]
    return subprocess.run(command, cwd=shared_project.root, capture_output=True, text=True)


def test_an_error_ends_its_cell_and_what_needs_it_but_not_the_notebook(done):
    errors = [each for each in json.loads(done.stdout) if each["severity"] == "error"]
    assert [(each["name"], each["cell"], each["location"]["row"]) for each in errors] == [
        ("trace-failed", 5, 2),
        ("unsupported-primitive", 7, 2),
    ]
    assert "before" in done.stderr and "after" not in done.stderr


def test_it_starts_in_its_own_folder_and_follows_env_and_cd(shared_project, done):
    assert "NEIGHBOUR" in done.stderr
    assert not list(shared_project.root.glob("book/_pallint*"))


def test_every_message_names_the_cell(done):
    assert 'run.ipynb:cell 5", line 2' in done.stderr
    assert "_pallint" not in done.stdout + done.stderr
