"""Interprets a kernel's jaxpr step by step, knowing everything but the data.

Numbers that follow from the launch (program ids, loop counters, iotas) are computed. Data is not,
but each element carries a mark if it is garbage: never written, padding, or out of range. Garbage
is a mistake only once it reaches an output, an index or a condition. Whatever the data decides is
given the benefit of the doubt, so every report holds for all inputs.
"""
