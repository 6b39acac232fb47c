"""Lowers and compiles one launch, as a program of its own.

May import: compat.
"""
