"""Turns what the worker names into places in the user's text."""
