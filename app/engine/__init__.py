"""The transformer, generation, and the experiments that rerun it."""
