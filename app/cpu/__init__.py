"""The CPU back end: kernels written in numba, and the host code that runs them.

`heedmap.reference` explains how the three back ends relate.
"""
