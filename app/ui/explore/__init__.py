"""Explore: one conversation, the finding about its answer, and the views of the model."""
