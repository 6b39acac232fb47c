"""Limits of the TPU's TensorCore."""
