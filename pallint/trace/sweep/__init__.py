"""Runs sweeps on a pool of workers, and tells each mistake once, by its smallest variant."""
