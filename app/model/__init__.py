"""A model on disk: its config, its weights, and how it is downloaded."""
