"""Catches each launch as it is traced, lowered and run, and hands it to the checks.

It patches Pallas's launchers and primitives, and JAX's lowering and running of computations.

May import: callers, checking, chip, compat, errors, process, results.
"""
