"""The patches on JAX and the pretend chip. The worker's only global state is here."""
