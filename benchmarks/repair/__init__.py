"""How often a repair helps, on inputs that its search never saw."""
