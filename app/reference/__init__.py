"""The reference back end: the model in plain, untuned NumPy. Read `forward.py` first.

The engine writes each pass against the operations in `heedmap.ops`. Three back ends implement
those operations. They are siblings, and none imports another:

- `reference`: short enough to read at a sitting. Every kernel is checked against it, and it runs
  the model where no kernel can.
- `cpu`: kernels written in numba, compiled once for this processor.
- `kernels`: kernels written in WGSL, for any GPU that wgpu reaches.

`functions.py` has the formulas, `forward.py` the operations of a cached pass, `backward.py` those
of a pass with gradients, and `learner.py` AdamW.
"""
