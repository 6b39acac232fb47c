"""Puts each captured launch through lowering, the compiler, the proofs and the data run.

It patches nothing, and runs JAX in a thread of its own.

May import: build, chip, compat, data, description, errors, process, proofs.
"""
