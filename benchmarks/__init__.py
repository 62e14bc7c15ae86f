"""Benchmarks for the figures in the manual. They are not part of the wheel."""
