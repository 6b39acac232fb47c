"""Mistakes that raise no error."""
