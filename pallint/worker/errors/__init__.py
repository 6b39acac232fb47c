"""Leads an error of JAX's back to the user's lines.

Its patches only take notes, such as where a spec was written. They change nothing that JAX does.

May import: compat, process.
"""
