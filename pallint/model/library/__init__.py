"""What the evaluator knows of Python's builtins, NumPy, JAX and Pallas."""
