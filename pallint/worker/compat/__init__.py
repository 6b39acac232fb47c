"""All that is private in JAX, or differs between its releases."""
