"""The deeper checks: starts the worker and turns its records into findings."""
