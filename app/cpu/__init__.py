"""The compiled CPU back end: kernels written in numba, and the host code that runs them."""
