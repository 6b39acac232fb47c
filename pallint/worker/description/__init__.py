"""A launch as plain data, for `pallint inspect`."""

from .launch import describe

__all__ = ["describe"]
