"""The only code that imports jax.

It runs in the project's own interpreter, where pallint may not be installed, so it imports only
itself (relatively), the standard library, and jax with its dependencies.
"""
