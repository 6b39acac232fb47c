"""All that is private in JAX, or differs between its releases.

May import: no other part.
"""
