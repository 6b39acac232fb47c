"""Follows a launch's holes, the elements without a defined value, through its caller's JAX code.

May import: checking, chip, compat, errors, machine, process, proofs, results.
"""
