"""Makes data for an entry, and says how far its result may lie from that of its reference.

May import: compat, machine.
"""
