"""What the code means: abstract values and launches. Knows no rule."""
