"""`heedmap doctor`: what this machine has, and whether the kernels are right on it."""
