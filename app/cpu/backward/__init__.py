"""The backward pass and training, as plans of compiled kernels."""
