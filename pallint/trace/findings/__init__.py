"""Turns records into findings: their rule, their place and their words."""
