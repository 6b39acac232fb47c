"""What reading and tracing must agree on. Both import this, so it needs no jax."""

BACKEND_NAMES = {"tpu": "TPU", "triton": "Triton", "mosaic-gpu": "Mosaic GPU"}

_MOSAIC_GPU_BY_DEFAULT = (0, 9, 0)
_TRITON_ALONE = (0, 11, 2)
_WITHOUT_TRITON = (0, 12, 2)


def has_triton(release: tuple[int, ...]) -> bool:
    """Whether JAX has the Triton backend. Without it, a bare `pallas_call` runs on no GPU."""
    return release < _WITHOUT_TRITON


def bare_calls_are_tritons(release: tuple[int, ...]) -> bool:
    """Whether a `pallas_call` without compiler parameters can no longer go to Mosaic GPU."""
    return release >= _TRITON_ALONE


def defaults_to_mosaic_gpu(release: tuple[int, ...]) -> bool:
    """Whether such a call goes there on a GPU, unless the program configures JAX otherwise."""
    return release >= _MOSAIC_GPU_BY_DEFAULT and not bare_calls_are_tritons(release)
