"""Attention maps, computed from queries and keys without the model."""
