"""The CPU's kernels. Importing one of these files compiles it, so only `compiler.py` does."""
