"""What the code means: names, abstract values and launches. Knows no rule."""
