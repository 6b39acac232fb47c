"""Starts workers and reads their records."""
