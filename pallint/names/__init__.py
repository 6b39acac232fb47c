"""What a name refers to, by syntax alone: bindings, imports, version guards and uses of Pallas."""
