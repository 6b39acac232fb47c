"""Bytes, text, positions and the libcst parse."""
