"""Finds the lines that an error is really about, when JAX names none or only the last of them."""
