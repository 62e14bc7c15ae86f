"""The host side of the backward pass and of training in WGSL. The kernels are in wgsl/backward/."""
