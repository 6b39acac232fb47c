"""The static rules, one file each, grouped by family."""
