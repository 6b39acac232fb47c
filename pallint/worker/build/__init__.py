"""Lowers, compiles and simulates one launch, as a program of its own."""
