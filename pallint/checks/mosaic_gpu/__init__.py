"""Limits of Mosaic GPU."""
