"""The operations that every back end offers, and the batches that they work on."""
