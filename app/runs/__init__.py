"""A request, its run, and the comparison of two runs."""
