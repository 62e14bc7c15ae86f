"""A run, and everything that is measured from it. The window and the commands share this."""
