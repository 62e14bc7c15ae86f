"""Scripts that drive the real window, for the manual's pictures."""
