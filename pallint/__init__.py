"""Find mistakes in JAX Pallas kernels without an accelerator."""

__version__ = "0.1.0"
