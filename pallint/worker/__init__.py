"""The only code that imports jax.

It runs in the project's own interpreter, where pallint may not be installed, so it imports only
itself (relatively), the standard library, and jax with its dependencies. Each folder says which
others it may import. The modules that pallint shares with it, such as `protocol`, are open to all.
"""
