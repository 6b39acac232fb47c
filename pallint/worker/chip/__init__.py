"""The pretend chip: the program sees a TPU or a GPU, and all its work runs on the CPU.

It patches JAX's backends and devices, and the CPU's lowering of what only a chip can run.

May import: compat, data, errors, process.
"""
