"""The write guard: a checked program must not change the files that it found.

It watches Python's own file operations, and leaves JAX alone.

May import: compat, process.
"""
