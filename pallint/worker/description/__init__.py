"""A launch as plain data, for `pallint inspect`.

May import: compat, machine, proofs.
"""

from .launch import describe

__all__ = ["describe"]
