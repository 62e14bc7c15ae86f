"""What the window knows and does, apart from how it looks. Panels read it and ask of it."""
