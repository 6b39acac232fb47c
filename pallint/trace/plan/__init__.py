"""Decides what to trace: the entries, and guessed calls for the launches that have none."""
