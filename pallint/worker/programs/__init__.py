"""Runs a script, a module or a notebook, and has the worker load in its child processes.

It patches `subprocess`, and leaves JAX alone.

May import: compat, errors, process, results.
"""
