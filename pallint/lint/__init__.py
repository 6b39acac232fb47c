"""Turns files into final findings: workers, the cache, suppressions and the baseline."""
