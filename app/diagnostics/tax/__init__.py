"""`heedmap tax`: what rounding the weights saves, and what it changes."""
