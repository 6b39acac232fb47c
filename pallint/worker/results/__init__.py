"""What becomes of a launch's results: which are made up, and which fail a comparison.

It patches the reading and the transfer of arrays, and NumPy's and JAX's comparisons.

May import: checking, compat, errors, process.
"""
