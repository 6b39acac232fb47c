"""What to check and how: settings, file discovery and the project's JAX version."""
