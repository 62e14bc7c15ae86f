"""The window. Importing this package must not import Qt: the set-up script uses it."""
