"""Names and keywords that the target release of JAX deprecates or lacks."""
