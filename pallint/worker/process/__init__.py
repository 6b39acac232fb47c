"""What the worker knows of the process that it runs in: its request, the user's frames, the
test or entry in progress. It holds the means to patch, and the state that the other parts share.

May import: compat.
"""
