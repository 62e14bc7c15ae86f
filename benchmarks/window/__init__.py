"""How quickly the window responds, and its memory. docs/performance.md has the figures."""
