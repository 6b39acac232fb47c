"""`check --trace` on a library: entries, derived arguments, and modules that misbehave."""

import pytest

from pallint.errors import PallintError
from pallint.trace.options import LaunchCounts
from pallint.trace.session import trace_files

COMMON = """
    def copy(x_ref, o_ref):
        o_ref[...] = x_ref[...]
"""
MODULES = {
    "src/lib/__init__.py": "",
    "src/lib/common.py": COMMON,
    "src/lib/entries.py": """
        from typing import NamedTuple
        from .common import copy

        class Config(NamedTuple):
            width: int

        def blocked(arrays, *, config):
            spec = pl.BlockSpec((8, config.width), lambda i: (0, i))
            x = arrays["x"][0]
            grid = x.shape[1] // config.width
            return pl.pallas_call(copy, x, grid=grid, in_specs=[spec], out_specs=spec)(x)

        # pallint: trace f32[8,128], i32[]
        @jax.named_call
        def needs_a_value(x, rows):
            def kernel(x_ref, o_ref):
                o_ref[...] = jnp.sort(x_ref[...])
            return pl.pallas_call(kernel, x)(x + int(rows))

        # pallint: trace f32[8,128], 1, 2
        def takes_one(x):
            return x

        # pallint: trace f32[8,
        def unfinished(x):
            return x
    """,
    "src/lib/ops/derived.py": """
        from jaxtyping import Array, Float32
        from ..common import copy

        def wants_multiples_of_three(x):
            spec = pl.BlockSpec((x.shape[0] // 3, 128), lambda i: (i, 0))
            return pl.pallas_call(copy, x, grid=(3,), in_specs=[spec], out_specs=spec)(x)

        def wants_integers(x):
            def kernel(x_ref, o_ref):
                o_ref[...] = x_ref[...] & 1
            return pl.pallas_call(kernel, x)(x)

        def branches(x):
            def kernel(x_ref, o_ref):
                if x_ref[...].sum() > 0:
                    o_ref[...] = x_ref[...]
            return pl.pallas_call(kernel, x)(x)

        def annotated(x: Float32[Array, "16 256"]):
            spec = pl.BlockSpec((16, 32), lambda i: (0, i))
            return pl.pallas_call(copy, x, grid=(8,), in_specs=[spec], out_specs=spec)(x)

        def configured(x, config):
            return pl.pallas_call(copy, x, name=config.name)(x)

        def main():
            raise SystemExit(wants_integers(jnp.ones((8, 128), int)))
    """,
    "test_needs_more.py": "import absent",
    "torch_bridge.py": "import absent",
    "bridge/__init__.py": "import absent",
    "bridge/ops.py": "",
    "crashes.py": COMMON + "    pl.pallas_call(copy, ())\n    import os\n    os.abort()\n",
    "exits.py": COMMON + "    pl.pallas_call(copy, ())\n    raise SystemExit(3)\n",
    "raises.py": COMMON + "    pl.pallas_call(copy, ())\n    print('noise')\n    import absent\n",
    "old.py": COMMON
    + "    pl.pallas_call(copy, ())\n    from jax.experimental.pallas import load\n",
}
ENTRY = "lib.entries:blocked({'x': [f32[8,256]]}, config=Config(width=64))"


@pytest.fixture(scope="module")
def result(shared_project):
    files = [shared_project.write(name, text) for name, text in MODULES.items()]
    return trace_files(sorted(files), [ENTRY], shared_project.options())


def in_file(project, result, name, **options):
    findings = [each for each in result.findings if each.place.filename.endswith(name)]
    return project.lines(result._replace(findings=findings), **options)


def message_in(result, name, rule):
    return next(f for f in result.findings if f.place.filename.endswith(name) and f.name == rule)


def test_entries_take_pytrees_objects_and_values(shared_project, result):
    assert in_file(shared_project, result, "entries.py", notes=True) == [
        ("tpu-block-alignment", "pl.BlockSpec((8, config.width), lambda i: (0, i))"),
        ("trace-failed", "# pallint: trace f32[8,"),
        ("trace-failed", "# pallint: trace f32[8,128], 1, 2"),
        ("unsupported-primitive", "jnp.sort(x_ref[...])"),
    ]


def test_a_guess_causes_only_the_findings_that_hold_whatever_the_guess(shared_project, result):
    assert in_file(shared_project, result, "derived.py") == [
        ("python-control-flow-on-tracer", "x_ref[...].sum() > 0"),
        ("tpu-block-alignment", "pl.BlockSpec((16, 32), lambda i: (0, i))"),
    ]


def test_a_launch_that_no_guess_suits_gets_a_note_with_the_entry_to_add(result):
    missed = message_in(result, "derived.py", "launch-not-reached")
    assert "has no attribute name" in missed.message
    assert "`# pallint: trace f32[256,256], " in missed.help
    assert "above `configured`" in missed.help
    assert (
        "above `wants_multiples_of_three`" in message_in(result, "derived.py", "partial-check").help
    )


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("crashes.py", "os.abort()", "SIGABRT"),
        ("exits.py", "raise SystemExit(3)", "SystemExit: 3"),
        ("raises.py", "import absent", "No module named 'absent'"),
    ],
)
def test_a_module_that_fails_costs_one_finding(shared_project, result, name, line, cause):
    assert in_file(shared_project, result, name) == [("trace-failed", line)]
    assert cause in message_in(result, name, "trace-failed").message


def test_removed_api_outside_a_launch_is_located(shared_project, result):
    expected = [("removed-api", "from jax.experimental.pallas import load")]
    assert in_file(shared_project, result, "old.py") == expected


@pytest.mark.parametrize("name", ["test_needs_more.py", "torch_bridge.py", "bridge/__init__.py"])
def test_tests_and_modules_without_a_launch_may_lack_a_package(shared_project, result, name):
    assert in_file(shared_project, result, name) == []


def test_the_summary_counts_the_launches_in_the_text(result):
    assert result.counts == LaunchCounts(partial=5, only_lowered=1, unreached=5)


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("matmul", "is not an entry"),
        ("kernels:matmul(f32[8,", "is not a valid call"),
        ("kernels:matmul(a=1, a=2)", "is not a valid call"),
        ("absent.py:matmul()", "does not exist"),
        ("two words:matmul()", "does not start with a module"),
    ],
)
def test_a_bad_entry_is_refused_before_anything_runs(project, entry, complaint):
    with pytest.raises(PallintError, match=complaint):
        trace_files([], [entry], project.options())


def test_an_entry_for_a_missing_function_stops_the_command(project):
    project.write("kernels.py", "")
    with pytest.raises(PallintError, match=r"cannot call the entry 'kernels:matmul.*not defined"):
        trace_files([], ["kernels:matmul(f32[8])"], project.options())


def test_namespace_packages_are_imported_and_scripts_do_not_share_settings(project):
    launch = """
    # pallint: trace f32[8,128]
    def copy(x):
        return pl.pallas_call(lambda x_ref, y_ref: y_ref.__setitem__(..., x_ref[...]), x)(x)
    """
    script = """
    import os
    from absl import flags
    flags.DEFINE_integer("rows", 8, "")
    assert "ROWS" not in os.environ
    assert jax.config.jax_numpy_rank_promotion == "allow"
    os.environ["ROWS"] = "8"
    jax.config.update("jax_numpy_rank_promotion", "raise")
    """
    project.write("src/space/sizes.py", "ROWS = 8", imports="")
    files = [
        project.write("src/space/ops/relative.py", "    from ..sizes import ROWS" + launch),
        project.write("src/space/ops/absolute.py", "    from space import sizes" + launch),
        project.write("scripts/one.py", script + launch),
        project.write("scripts/02-two.kernel.py", script + launch),
    ]
    result = trace_files(files, [], project.options())
    assert (result.findings, len(result.files)) == ([], 4)
