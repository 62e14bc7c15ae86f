"""Measurements of Heedmap itself: its speed, its precision and its faithfulness."""
