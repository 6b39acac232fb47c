"""Proves mistakes that raise no error from a traced launch, without running it."""

from .description import describe
from .proof import prove

__all__ = ["describe", "prove"]
