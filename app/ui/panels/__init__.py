"""The parts of the window. Each follows the shared state, and none calls another."""
