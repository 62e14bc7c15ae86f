"""The GPU back end: kernels written in WGSL, and the only host code that imports wgpu.

`heedmap.reference` explains how the three back ends relate.
"""
