"""Try inputs: each wording on each input."""
