"""Which heads and layers make a margin, and how. docs/heads.md has the methods."""
