"""Compare: two wordings side by side."""
