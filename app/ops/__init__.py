"""The operations of a forward pass, the batches they work on, and their NumPy form."""
