"""Chooses the variants of a sweep, and writes each as a plain call. Needs no jax.

May import: no other part.
"""
