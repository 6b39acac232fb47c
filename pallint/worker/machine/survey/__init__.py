"""A quick pass over a launch that follows its integers alone, for all actors at once.

It tells which loop rounds and which programs do the same as others, so that the machine can skip
them, and it checks as arrays what they do differ in: where they touch the launch's own arrays.
"""
