"""Imports modules, and traces, sweeps or compares the entries in them. It patches nothing.

May import: capture, compat, errors, process, references, results, sweep.
"""
