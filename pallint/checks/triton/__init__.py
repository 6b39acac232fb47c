"""Limits of the Triton backend."""
