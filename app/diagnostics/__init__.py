"""Measurements of Heedmap itself: its soundness, its speed and its precision."""
