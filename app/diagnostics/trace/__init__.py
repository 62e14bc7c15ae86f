"""The Engine view's path of one token through the pass."""
