"""Which heads and layers make a margin, and how. docs/circuits.md has the methods."""
