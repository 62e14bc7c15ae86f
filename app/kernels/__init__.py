"""The WGSL kernels and the back end that runs them. The only package that imports wgpu."""
