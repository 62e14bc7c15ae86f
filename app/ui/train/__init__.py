"""The Train mode: train a small model, and watch its heads form."""
