"""What the model makes of the ways in which real launches are written."""

from pathlib import Path

import pytest

from pallint.checks.runner import check_source
from pallint.model.build import build_model
from pallint.model.outlining import outline_launches
from pallint.model.shapes import sizes
from pallint.source.text import Source
from pallint.target import Target
from tests.reading import FILENAME, findings, names, program

FLOAT_INDEX = ["index-map-non-integer"]


def launches(body, target=None):
    return build_model(Source(FILENAME, program(body)), target or Target()).launches


def parameters(launch):
    return [(one.name, one.role, sizes(one.shape), one.dtype) for one in launch.buffers]


def test_roles_shapes_and_dtypes_reach_the_kernel_through_a_partial_and_a_grid_spec():
    launch = launches("""
def kernel(scale, order, x, y, acc, done, *, causal):
    pass

def run(order, x, rows=8):
    specs = []
    specs.append(pl.BlockSpec((None, rows, 128), lambda i, order: (order[i], 0, 0)))
    grid = pltpu.PrefetchScalarGridSpec(
        1, (x.shape[0],), specs, pl.BlockSpec((rows, 128), lambda i, _: (i, 0)),
        [pltpu.VMEM((rows, 256), jnp.float32), pltpu.SemaphoreType.DMA],
    )
    out = jax.ShapeDtypeStruct((32, 128), x.dtype)
    return pl.pallas_call(partial(kernel, 2.0, causal=True), out, grid_spec=grid)(order, x)

run(jnp.arange(4), jnp.ones((4, 8, 128), jnp.bfloat16))
""")[0]
    assert (launch.backend, sizes(launch.grid)) == ("tpu", (4,))
    assert parameters(launch) == [
        ("order", "prefetch", (4,), "int32"),
        ("x", "input", (8, 128), "bfloat16"),
        ("y", "output", (8, 128), "bfloat16"),
        ("acc", "scratch", (8, 256), "float32"),
        ("done", "semaphore", (), None),
    ]


@pytest.mark.parametrize(
    ("launch", "backend"),
    [
        ("pl.pallas_call(k, x, compiler_params=plt.CompilerParams())", "triton"),
        ("pl.pallas_call(k, x, scratch_shapes=[pltpu.VMEM((8,), 'int32')])", "tpu"),
        ("pl.kernel(k, x, mesh=pltpu.TensorCoreMesh(axis_name='c'))", "tpu"),
        ("plgpu.kernel(k, out_type=x)", "mosaic-gpu"),
        ("pl.core_map(plgpu.Mesh())(k)", "mosaic-gpu"),
        ("partial(pltpu.emit_pipeline, grid=(2,))(k)", "tpu"),
        ("pl.pallas_call(k, x)", None),
    ],
)
def test_the_backend_is_read_from_the_launch(launch, backend):
    assert [one.backend for one in launches(f"def f(k, x):\n    {launch}\n")] == [backend]


def test_the_target_decides_only_where_the_launch_shows_no_backend():
    body = "pl.pallas_call(k, x)\npl.pallas_call(k, x, compiler_params=plt.CompilerParams())\n"
    assert {one.backend for one in launches(body, Target("tpu"))} == {"tpu", "triton"}


@pytest.mark.parametrize(
    "header",
    [
        "from jax.experimental.pallas import BlockSpec as Spec",
        "import jax.experimental.pallas\nSpec = jax.experimental.pallas.BlockSpec",
        "from jax import pallas\nSpec = pallas.BlockSpec",
        "import jax.pallas.mosaic_gpu as gpu\nSpec = gpu.BlockSpec",
        "from jax.experimental.pallas import *\nSpec = BlockSpec",
        "try:\n    from jax.pallas import BlockSpec as Spec\nexcept ImportError:\n    Spec = None",
    ],
)
def test_names_resolve_through_any_import(header):
    text = f"{header}\n\ndef f():\n    return Spec((8,), lambda i: (i / 2,))\n"
    assert [found.name for found in findings(text)] == FLOAT_INDEX


def test_a_local_name_that_looks_like_pallas_is_not():
    assert findings("import mine as pl\npl.BlockSpec((8,), lambda i: (i / 2,))\n") == []
    assert names("def f(pl):\n    return pl.BlockSpec((8,), lambda i: (i / 2,))\n") == []


@pytest.mark.parametrize(
    "body",
    [
        "def make(step):\n    return lambda i: (i * step,)\npl.BlockSpec((8,), make(0.5))",
        """
import dataclasses

@dataclasses.dataclass(frozen=True)
class Config:
    rows: int = 8
    step: float = 0.5

    def index(self, i):
        return (i * self.step,)

pl.BlockSpec((8,), Config(rows=16).index)
""",
        """
class Layer:
    def specs(self, wide):
        if wide:
            return None
        return [pl.BlockSpec((8,), lambda i, n=n: (i / n,)) for n in self.groups]
""",
        "STEPS = {'a': 1, 'b': 0.5}\npl.BlockSpec((8,), lambda *ix: (ix[0] * STEPS['b'],))",
    ],
)
def test_a_float_is_followed_through_factories_classes_and_containers(body):
    assert names(body) == FLOAT_INDEX


BRANCHES = """
def f(kernel, x, wide, tall):
    if wide:
        grid, spec = (2, 2), pl.BlockSpec((8, 128), lambda i, j: (i, j))
    else:
        grid, spec = (2,), pl.BlockSpec((8, 128), lambda {}: (i, 0))
    {}
    return pl.pallas_call(kernel, x, grid=grid, in_specs=[spec])(x)
"""


def test_branches_are_kept_apart():
    assert names(BRANCHES.format("i", "")) == []
    assert names(BRANCHES.format("i, j", "")) == ["index-map-arity"]


def test_branches_on_different_conditions_are_not_paired():
    assert names(BRANCHES.format("i", "grid = (2, 2) if tall else (2,)")) == []


@pytest.mark.parametrize(
    "change",
    ["if more: scratch.append(buffer)", "extend(scratch)", "for _ in more: scratch += [buffer]"],
)
def test_a_list_that_may_have_grown_has_no_known_length(change):
    body = """
def f(x, more, extend):
    buffer = pltpu.VMEM((8, 128), x.dtype)
    scratch = []
    {}
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(lambda x, o, s: extend(o), out, scratch_shapes=scratch)(x)
"""
    assert names(body.format("pass")) == ["kernel-arity"]
    assert names(body.format(change)) == []


def test_code_that_is_expected_to_fail_is_left_alone():
    body = "def test(x):\n    with {}:\n        pl.pallas_call(lambda: None, x, grid=(1.5,))(x)\n"
    assert names(body.format("open(x)")) == ["non-integer-size"]
    assert names(body.format("pytest.raises(ValueError)")) == []


def test_so_is_what_unknown_code_may_run_where_a_failure_is_expected():
    body = """
def test(self, x):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref
    launch = self.pallas_call(kernel, in_specs=[pl.BlockSpec((8,), lambda i: (i / 2,))])
    with {}:
        launch(x)
"""
    assert names(body.format("open(x)")) == ["ref-used-as-value", *FLOAT_INDEX]
    assert names(body.format("self.assertRaises(ValueError)")) == []


def test_kernels_and_constants_come_from_other_modules(tmp_path):
    files = {
        "pyproject.toml": "",
        "src/lib/__init__.py": "from .sizes import STEP\n",
        "src/lib/sizes.py": "from lib import STEP as AGAIN\nSTEP = 1 / 2\n",
        "src/lib/compat.py": "from jax.experimental import pallas as pl\n",
        "src/lib/kernels.py": "def double(x_ref, o_ref):\n    return x_ref[...] * 2\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    text = """
from lib import STEP, kernels
from .compat import pl

def f(x):
    spec = pl.BlockSpec((8,), lambda i: (i * STEP,))
    return pl.pallas_call(kernels.double, x, grid=(2,), in_specs=[spec])(x)
"""
    result = check_source(Source(str(tmp_path / "src/lib/ops.py"), text), Target())
    assert {(found.name, Path(found.place.filename).name) for found in result.findings} == {
        ("index-map-non-integer", "sizes.py"),
        ("kernel-returns-value", "kernels.py"),
    }
    assert str(tmp_path / "src/lib/sizes.py") in result.dependencies


@pytest.mark.parametrize(
    "hostile",
    [
        "N = 9 ** 9 ** 9 ** 9",
        "N = (8,) * 10 ** 10",
        "N = 1 << 10 ** 9",
        "N = 'x' * 10 ** 10",
        "N = [i for i in range(10 ** 18)]",
        "def f(n):\n    return f(n + 1) + f(n + 2)\nN = f(0)",
        "".join(f"def f{k}(n):\n    return f{k + 1}(n) + f{k + 1}(n + 1)\n" for k in range(60))
        + "N = f0(0)",
        "N = [0]\n" + "N = N + N\n" * 80,
        "N = (0,)\n" + "N = (N, N)\n" * 80 + "jnp.array(N)\nN == N",
        "N = 3\n" + "N = N * N\n" * 80,
        "N = " + "[" * 8 + "0" + " for _ in range(16)]" * 8,
        "N = []\nN.append(N)\njnp.array(N)\npl.pallas_call(f, N, in_specs=N, scratch_shapes=N)(N)",
    ],
    ids=lambda text: text[:24],
)
@pytest.mark.slow
def test_costly_code_becomes_unknown_and_the_rest_is_still_checked(hostile):
    body = f"{hostile}\n\ndef spec():\n    return pl.BlockSpec((N,), lambda i: (i / 2,))\n"
    assert names(body) == FLOAT_INDEX


def test_an_outline_names_the_callers_and_what_is_known_of_their_arrays():
    text = program("""
def inner(x, block=8):
    rows, columns = x.shape
    spec = pl.BlockSpec((block, 128), lambda i: (i, 0))
    return pl.pallas_call(kernel, x, grid=(rows // block,), in_specs=[spec])(x)

def outer(y):
    return inner(y)
""")
    (outline,) = outline_launches(Source(FILENAME, text), Target("tpu"))
    assert [caller.name for caller in outline.callers] == ["inner", "outer"]
    hint = outline.callers[1].arrays["y"]
    assert (outline.backend, hint.shape, hint.block) == ("tpu", (None, None), (8, 128))


def test_a_function_with_no_caller_in_sight_may_see_either_binding_of_a_global():
    text = """
def kernel(x, y):
    y[...] = x[...]

def first(x):
    return pl.pallas_call(kernel, x)(x)

def kernel(x, z, y):
    y[...] = x[...] + z[...]
"""
    assert names(text) == []
    assert names(text + "first(jnp.ones((8, 128)))\n") == ["kernel-arity"]


@pytest.mark.parametrize(
    "code",
    [
        "grid = tuple(reversed([2, 3]))",
        "grid = [2, 3]; grid.insert(1, 4)",
        "grid = [2, 3, 4]; grid.append(grid.pop(0))",
        "table = {'a': 2}; table.update({'b': 3}, a=5); grid = [*table.values()]",
        "grid = [size for _, size in {'a' 'b': 2}.items()]",
        "grid = [a * b for a, b in zip((2, 3), map(abs, (-4, 5, 6)))]",
        "grid = [at + size for at, size in enumerate(divmod(7, 2))]",
    ],
)
def test_containers_give_what_python_gives(code):
    variables = {}
    exec(code, variables)
    (launch,) = launches(f"{code}\npl.pallas_call(k, x, grid=tuple(grid))(x)\n")
    assert sizes(launch.grid) == tuple(variables["grid"])


def test_item_keeps_the_kind_of_its_array():
    launch = "pl.pallas_call(kernel, out, grid=(jnp.ceil(n / 8).astype({}).item(),))\n"
    assert names(launch.format("jnp.int32")) == []
    assert names(launch.format("jnp.float32")) == ["non-integer-size"]


@pytest.mark.parametrize(
    "imports",
    ["from jax.experimental.pallas import kernel as launch", "launch = pl.kernel"],
)
def test_a_launcher_under_another_name_is_followed(imports):
    text = f"{imports}\ndef run(x):\n    return launch(lambda x, y: 1, x, mesh=mesh)(x)\n"
    assert names(text) == ["kernel-returns-value"]


@pytest.mark.parametrize(
    ("guard", "steps"),
    [("assert n == 64", (1,)), ("if 64 != n: raise E", (1,)), ("assert n != 64", None)],
)
def test_a_size_that_the_code_insists_on_is_known(guard, steps):
    text = (
        f"def f(x):\n    m, n = x.shape\n    {guard}\n    pl.pallas_call(k, x, grid=(n // 64,))\n"
    )
    assert sizes(launches(text)[0].grid) == steps


def test_a_loop_that_stores_into_something_unknown_may_drop_its_carry():
    text = """
def kernel(y_ref):
    def step(i, total):
        STORE
        return total + 1

    lax.fori_loop(0, 4, step, jnp.zeros(()))
    y_ref[...] = jnp.ones(8)

def run(table):
    return pl.pallas_call(kernel, out)()
"""
    assert names(text.replace("STORE", "pass")) == ["discarded-result"]
    assert names(text.replace("STORE", "refs.offsets[i] = total")) == []
