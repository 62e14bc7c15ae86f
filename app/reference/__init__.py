"""The reference back end, in plain NumPy. Every kernel is checked against it."""
