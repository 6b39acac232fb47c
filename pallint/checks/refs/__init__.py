"""Refs and traced values."""
