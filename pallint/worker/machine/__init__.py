"""Executes a launch's control, and not its data.

Integers, masks and addresses are computed. Floats carry only marks: where an element is tainted
(never written, padding, out of range), and which loads it depends on. The machine records typed
events, and knows no rule.

May import: compat.
"""
