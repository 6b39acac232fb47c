"""The manual's way from a kernel to a witness, and the ways to name a reference."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.command_line import Folder, clean_environment
from tests.fixture_files import ROOT

WRONG = (ROOT / "examples" / "softmax.py").read_text("utf-8")
RIGHT = WRONG.replace("* 128", "* x_ref.shape[0]")
OTHERS = """
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

ROWS = jax.P("x")

def times(x, factor):
    def kernel(x_ref, o_ref):
        o_ref[...] = FACTOR * factor * x_ref[...]
    return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

# pallint: trace jax.device_put(f32[32,128], jax.NamedSharding(jax.make_mesh((4,), ("x",)), ROWS))
# pallint: equals lambda x: 2 * x
def sharded(x):
    return jax.shard_map(lambda x: times(x, 2), out_specs=ROWS, check_vma=False)(x)

# pallint: trace {"w": dt[8,128]}, key[], block=8 for dt in [bf16]
# pallint: equals oracles.py:thrice, part=lambda out: out[:4]
@jax.custom_vjp
def pulled(params, key, block):
    return 3 * params["w"]

pulled.defvjp(lambda *a: (pulled(*a), None), lambda _, g: ({"w": times(g, 3)}, None, None))
"""
ORACLES = "def thrice(params, key): return 3 * params['w']\n"


def pytest_under_pallint(folder):
    command = [sys.executable, "-m", "pallint", "run", "-m", "pytest", "-q", "test_witness.py"]
    options = {"cwd": folder.path, "env": clean_environment(), "text": True}
    return subprocess.run(command, capture_output=True, **options).stderr


def test_the_manuals_kernel_leads_to_a_witness_that_can_be_repeated(tmp_path):
    folder = Folder(tmp_path, {"softmax.py": WRONG})
    options = ["--output-format", "concise", "--variants"]
    found = folder.run("check", "--trace", *options, "24", "softmax.py")
    message, command = re.search(
        r"(softmax.py:11:5.*?) \(for n=66.*(to repeat it: .*?)\n", found.output, re.S
    ).groups()
    assert found.exit_code == 1
    assert "f32[66, 66], block=64" in command
    again = folder.run(*shlex.split(command.partition("pallint")[2]), *options[:2])
    assert again.exit_code == 1 and message in again.output
    assert "1 launch: 1 checked in full." in again.output


def test_a_written_test_fails_until_the_kernel_is_mended(tmp_path):
    narrowed = WRONG.replace("range(1, 513)", "[66]")
    files = {"softmax.py": narrowed, "others.py": f"{OTHERS}FACTOR = 1.5", "oracles.py": ORACLES}
    folder = Folder(tmp_path, files)
    assert (
        "wrote 3 tests" in folder.run("check", "--trace", "--write-tests", "test_witness.py").output
    )
    assert "pallint" not in re.findall(r"import (\w+)", folder.read("test_witness.py"))
    output = pytest_under_pallint(folder)
    assert "3 failed" in output and len(re.findall(r"^E +Not equal to tol", output, re.M)) == 3
    folder.write("softmax.py", RIGHT)
    folder.write("others.py", f"{OTHERS}FACTOR = 1")
    assert "3 passed" in pytest_under_pallint(folder)


def test_a_table_in_the_settings_names_a_reference(tmp_path):
    entry = '{ call = "k:times(f32[8,128], 2)", equals = "lambda x, n: x" }'
    settings = f'[tool.pallint]\nentries = [{entry}, "k:times(f32[8,128], 1)"]\n'
    source = f"{OTHERS.partition('# pallint')[0]}FACTOR = 1"
    folder = Folder(tmp_path, {"pyproject.toml": settings, "k.py": source})
    assert [each["name"] for each in folder.findings("--trace")] == ["wrong-result"]
    assert "lambda x, n: x" in folder.run("check", "--show-settings").stdout
    skipped = folder.run("check", "--trace", "--no-simulate", "--output-format", "json")
    assert [each["name"] for each in json.loads(skipped.stdout)] == ["partial-check"]


def test_an_entry_of_the_settings_replaces_no_comment(tmp_path):
    entry = '{ call = "softmax:causal_softmax(f32[8,8])", equals = "reference" }'
    narrowed = WRONG.replace("range(1, 513)", "[66]")
    files = {"pyproject.toml": f"[tool.pallint]\nentries = [{entry}]\n", "softmax.py": narrowed}
    found = Folder(tmp_path, files).findings("--trace")
    assert [each["name"] for each in found] == ["wrong-result"]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["--equals", "f", "--entry", "k:f()"], "needs an --entry of its own before it"),
        (["--entry", "k:f()", "--equals", "f", "--equals", "f"], "needs an --entry of its own"),
        (["--entry", "k:f()", "--equals", "f("], "has a reference that is not valid"),
        (["--entry", "k:f()", "--equals", "g"], "cannot find the reference `g`"),
        (["--trace", "--write-tests", "k.py"], "k.py exists"),
        (["--write-tests", "new.py"], "needs --trace or --entry"),
        (["--variants", "8"], "--variants needs --trace or --entry"),
        (["--prove-all"], "--prove-all needs --trace or --entry"),
        (["--config", "bad.toml"], "each table needs `call`"),
    ],
)
def test_a_bad_option_is_a_usage_error(tmp_path, arguments, words):
    files = {"k.py": "def f(): ...\n", "bad.toml": '[tool.pallint]\nentries = [{ equals = "f" }]'}
    folder = Folder(tmp_path, files)
    result = folder.run("check", *arguments)
    assert result.exit_code == 2 and words in result.stderr
    assert folder.read("k.py") == files["k.py"]
