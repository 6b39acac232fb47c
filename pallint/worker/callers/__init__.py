"""Follows a launch's holes, the elements without a defined value, through its caller's JAX code."""
