"""What the API rules share: the old names that a module uses, and their migrations."""
