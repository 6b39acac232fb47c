"""The arguments of a launch, and the signature of its kernel."""
