"""Index maps and BlockSpecs."""
