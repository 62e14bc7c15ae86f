"""A model on disk: its config, weights, tokenizer and chat template."""
