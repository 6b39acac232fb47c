"""`pl.debug_print` and `jax.debug.print` in a kernel."""
