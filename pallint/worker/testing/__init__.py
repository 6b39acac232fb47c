"""Tells the worker where each test of pytest or `unittest` begins and ends, and how it fails.

May import: errors, guard, lifetime, process, results.
"""
