import pytest

from pallint.model.outline import ArrayHint, Caller
from pallint.trace.files import File
from pallint.trace.plan.guesses import guesses


def first_guess(project, text, **arrays):
    return guesses(File(project.write("kernels.py", text)), Caller("f", arrays))[0]


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ('def f(x: Float[Array, "batch n 64"], y=1): ...', "f(f32[2,256,64])"),
        ('Ids = Int[Array, "n"]\ndef f(x: Ids | None): ...', "f(i32[256])"),
        ("def f(x):\n    a, b, c = x.shape", "f(f32[2,256,256])"),
        ("def f(x):\n    assert x.ndim == 1 and x.dtype == jnp.bfloat16", "f(bf16[256])"),
        ("def f(\n    x,  # [rows]\n): ...", "f(f32[256])"),
        ("def f(*, causal: bool, mode: Literal['a', 'b']): ...", "f(causal=False, mode='a')"),
        ("def f(bias: jax.Array | None, block_m, scale): ...", "f(None, 128, 1.0)"),
        ("@partial(jax.jit, static_argnames=('k',))\ndef f(k): ...", "f(128)"),
    ],
)
def test_arguments_follow_the_functions_text(project, text, call):
    assert first_guess(project, text).call == call


def test_an_array_holds_a_whole_number_of_its_blocks(project):
    guess = first_guess(project, "def f(x): ...", x=ArrayHint(block=(24, None)))
    assert guess.call == "f(f32[768,256])"


@pytest.mark.parametrize(
    ("annotation", "is_exact"),
    [
        ('Float32[Array, "8 128"]', True),
        ('Float[Array, "8 128"]', False),
        ('Float32[Array, "n"]', False),
    ],
)
def test_only_fixed_sizes_and_a_fixed_dtype_are_no_guess(project, annotation, is_exact):
    assert first_guess(project, f"def f(x: {annotation}): ...").is_exact == is_exact
