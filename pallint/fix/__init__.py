"""Applies the fixes of findings to the bytes of a file, and writes or prints the result."""
