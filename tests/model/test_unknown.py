"""Whatever escapes or can be rebound is unknown, and whatever cannot is still known."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from pallint.checks.runner import check_source
from pallint.source.text import Source
from pallint.target import Target
from tests.reading import names, program
from tests.releases import LAST_WITH_TRITON

# In each of these, the text suggests that `rows()` gives 4. After `setup()`, it gives 8.
_, *PARTS = re.split(r"=== (.+)\n", Path(__file__).with_name("overridden.txt").read_text())
OVERRIDDEN = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
MODULES = {
    "sizes.py": 'ROWS = 4\nTABLE = {"rows": 4}\ndef rows(): return ROWS\n',
    "overrides.py": "ROWS = 8\nmin = max\n",
}
SCRIPT = """
import argparse, contextlib, dataclasses, importlib, operator, sys, typing
from unittest import mock

@dataclasses.dataclass
class Settings:
    rows: int = 4

{}
def copy():
    spec = pl.BlockSpec((rows(), 128), lambda i: (i, 0))
    out = jax.ShapeDtypeStruct((32, 128), jnp.float32)
    return pl.pallas_call(kernel, out, grid=(4,), out_specs=spec)()
"""


def write(folder, files):
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def found_in(path):
    result = check_source(
        Source(str(path), path.read_text()), Target("triton", (), LAST_WITH_TRITON)
    )
    return [found.name for found in result.findings]


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_a_value_that_may_be_overridden_is_unknown(name, tmp_path, monkeypatch):
    script = tmp_path / "script.py"
    verdict = 'globals().get("setup", int)()\nassert rows() == 8\n'
    text = program(SCRIPT.format(OVERRIDDEN[name]))
    write(tmp_path, {**MODULES, "script.py": text, "proof.py": text + verdict})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sizes", raising=False)
    runpy.run_path(str(tmp_path / "proof.py"))
    assert found_in(script) == []


@pytest.mark.parametrize(
    "code",
    [
        "ROWS = 4\ndef rows(): return ROWS\n",
        "ROWS = 4\nassert 'ROWS' in globals()\nlines = eval('[]')\ndef rows(): return ROWS\n",
        "import sizes\ndef rows(): return sizes.rows()\n",
        "from sizes import TABLE\ndef rows():\n    return TABLE.get('rows')\n",
        "from sizes import *\ndef rows(): return ROWS\n",
        "SIZES = [4, 8]\ndef rows():\n    return min(*SIZES, len(SIZES) * 9)\n",
        "CONFIG = Settings()\ndef rows():\n    return CONFIG.rows\n",
        "def rows(): return dataclasses.replace(Settings(8), rows=4).rows\n",
        "class Config(Settings): pass\ndef rows(): return Config(4).rows\n",
        "@functools.cache\ndef rows(): return 4\n",
        "def rows(): return sum(n for n in (1, 3))\n",
        """
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    rows: int
def rows():
    config = Config(rows=4)
    log(config)
    return config.rows
""",
    ],
)
def test_a_value_that_nothing_overrides_is_known(code, tmp_path):
    write(tmp_path, {**MODULES, "script.py": program(SCRIPT.format(code))})
    assert found_in(tmp_path / "script.py") == ["grid-coverage"]


@pytest.mark.parametrize(
    ("script", "before", "expected"),
    [
        ("tools/script.py", "", ["grid-coverage"]),
        ("tools/script.py", "sys.path.insert(0, 'package')", []),
        ("package/script.py", "", []),
    ],
)
def test_a_module_is_unknown_if_its_name_is_ambiguous(script, before, expected, tmp_path):
    text = program(SCRIPT.format(f"{before}\nfrom sizes import rows\n"))
    rival = {"package/__init__.py": "", "package/sizes.py": "def rows(): return 8\n"}
    write(tmp_path, {**MODULES, **rival, script: text})
    assert found_in(tmp_path / script) == expected


KERNEL = """
def kernel(x_ref, o_ref):
    o_ref[...] = x_ref[...] * scale(pl.program_id(0), x_ref)

def scale(step, ref):
{}

pl.pallas_call(kernel, out, grid=(4,))(jnp.ones((8, 128)))
"""


@pytest.mark.parametrize(
    "test",
    [
        "not hasattr(step, 'aval')",
        "type(step) is int",
        "isinstance(step, (int, np.integer)) and ready",
        "ready and not isinstance(step, jax.core.Tracer)",
        "jax.core.is_concrete(step)",
        "np.isscalar(step)",
        "getattr(step, 'shape', None) is None",
        "library.is_static(step)",
        "type(step).__name__ == 'int'",
        "step.__class__ is int",
        "all(isinstance(one, numbers.Integral) for one in (step, 1))",
    ],
)
def test_a_type_test_may_keep_a_tracer_out_of_a_branch(test):
    body = "    if {}:\n        return int(step)\n    return step"
    assert names(KERNEL.format(body.format(test))) == []
    assert names(KERNEL.format(f"    return int(step) if {test} else step")) == []
    other = test.replace("step", "other")
    assert names(KERNEL.format(body.format(other))) == ["python-control-flow-on-tracer"]


@pytest.mark.parametrize(
    "body",
    [
        "    try:\n        return int(step)\n    except TypeError:\n        return step",
        "    match step:\n        case int():\n            return max(step, 1)\n    return step",
        "    return ref[...] if hasattr(ref, 'memory_space') else ref + 1",
        "    pair = step, 1\n    return max(pair) if type(step) is int else step",
        "    try:\n        return ref[step : step + 8, :]\n    except Exception:\n        return 1",
        "    return ref[None] - ref[None].max(axis=0)",
    ],
)
def test_other_ways_to_handle_a_traced_value(body):
    assert names(KERNEL.format(body)) == []


def test_asking_what_a_library_has_does_not_hide_the_library():
    body = "    if hasattr(jnp, 'new'):\n        return int(jnp.abs(pl.program_id(0)))"
    assert names(KERNEL.format(body)) == ["python-control-flow-on-tracer"]


def test_a_try_around_the_whole_launch_excuses_nothing():
    text = KERNEL.format("    return int(step)").replace("pl.pallas_call", "try: pl.pallas_call")
    assert names(f"{text}except Exception: pass\n") == ["python-control-flow-on-tracer"]


@pytest.mark.parametrize(
    ("store", "expected"),
    [
        ("pass", ["output-never-written"]),
        ("locals()['y'][...] = 1", []),
        ("exec('y[...] = 1')", []),
        ("global OUT; OUT = y", []),
    ],
)
def test_a_kernel_that_looks_at_its_own_variables_may_store_anywhere(store, expected):
    launch = "pl.pallas_call(kernel, jax.ShapeDtypeStruct((8,), 'int32'))()"
    assert names(f"def kernel(y):\n    {store}\n{launch}\n") == expected


@pytest.mark.parametrize("stop", ["sys.exit(1)", "pytest.skip()"])
def test_nothing_runs_after_a_call_that_never_returns(stop):
    text = "n = 1.5\nif n % 1:\n    {}\nelse:\n    n = 1\npl.pallas_call(k, x, grid=(n,))(x)\n"
    text = "def f():\n" + "".join(f"    {line}\n" for line in text.splitlines())
    assert names(text.format("log()")) == ["non-integer-size"]
    assert names(text.format(stop)) == []


def test_a_spec_may_be_the_template_of_another():
    spec = "pl.BlockSpec((8,), lambda i: (i, 0))"
    assert names(f"spec = {spec}") == ["index-map-return-count"]
    assert names(f"import dataclasses\ndataclasses.replace({spec}, block_shape=(8, 8))") == []
    assert names(f"pl.BlockSpec((8, 8), {spec}.index_map)") == []


@pytest.mark.parametrize(
    ("use", "expected"),
    [("enumerate(ROWS)", []), ("[acc[...]]", ["read-before-init"])],
)
def test_a_generator_loads_a_ref_at_an_unknown_time(use, expected):
    text = f"""
def kernel(y, acc):
    rows = {use.replace("ROWS", "acc[...] for _ in range(1)")}
    acc[...] = jnp.zeros_like(acc)
    for row in rows:
        y[...] = row[-1] if isinstance(row, tuple) else row
pl.pallas_call(kernel, jnp.ones((8, 128)), scratch_shapes=[pltpu.VMEM((8, 128), "float32")])()
"""
    assert names(text) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("pass", ["kernel-arity"]),
        ("kernel.__defaults__ = (1,)", []),
        ("globals()['kernel'] = f", []),
    ],
)
def test_a_function_may_be_replaced(change, expected):
    launch = "pl.pallas_call(kernel, jax.ShapeDtypeStruct((8,), 'int32'))()"
    assert names(f"def kernel(y, n): log(y)\n{change}\n{launch}\n") == expected


def test_a_method_without_a_body_is_left_to_a_subclass():
    text = """
class Base:
    def body(self, y): {}
    def run(self):
        return pl.pallas_call(self.body, jax.ShapeDtypeStruct((8,), "int32"))()
"""
    assert names(text.format("pass")) == []
    assert names(text.format("log()")) == ["output-never-written"]


def test_a_patch_of_pallas_is_followed():
    swapped = "pl.BlockSpec(lambda i: (i,), (8,))\n"
    shim = "original = pl.BlockSpec\npl.BlockSpec = lambda index, block: original(block, index)\n"
    assert names(shim + swapped) == []
    assert names(f"{shim}pl.BlockSpec = original\n{swapped}") == ["blockspec-swapped-arguments"]
    interpreted = "pl.pallas_call = partial(pl.pallas_call, interpret=True)\n"
    assert names(f"{interpreted}pl.pallas_call(k, x, grid=(1.5,))(x)") == ["non-integer-size"]


def test_an_entry_of_a_shape_is_a_python_int():
    text = """
def f(x):
    count = {}
    pl.pallas_call(lambda x, y: y.set(x[...] * count), x)(x)
"""
    assert names(text.format("jnp.sum(jnp.ones(3, int))")) == ["kernel-captures-array"]
    assert names(text.format("jnp.zeros((jnp.sum(jnp.ones(3, int)), 8)).shape[0]")) == []


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        ("assert x.shape[0] % 1 == 0", ["tpu-block-alignment"]),
        ("assert x.shape[0] == 1", []),
        ("assert x.shape[-2] <= 1", []),
        ("assert x.shape == (1, n)", []),
        ("assert x.shape[:1] == (1,)", []),
        ("assert x.shape == y.shape", ["tpu-block-alignment"]),
        ("if x.shape[0] not in sizes: raise ValueError", []),
    ],
)
def test_a_size_that_is_held_against_a_constant_is_not_taken_for_ordinary(guard, expected):
    text = f"""
def f(x):
    {guard}
    rows, columns = x.shape
    spec = pl.BlockSpec((1, columns), lambda i: (i, 0))
    return pl.pallas_call(kernel, x, grid=(rows,), in_specs=[spec])(x)
"""
    assert names(text, Target("tpu", (), (0, 12, 1))) == expected


@pytest.mark.parametrize(
    ("options", "expected"), [("", ["debug-print-placeholder-count"]), (", **options", [])]
)
def test_a_gpu_launch_with_hidden_parameters_may_be_for_either_backend(options, expected):
    text = f"pl.pallas_call(lambda x: pl.debug_print('first:', x[0]), (){options})(jnp.ones(8))"
    assert names(text, Target(None, ("h100",), (0, 11, 0))) == expected
