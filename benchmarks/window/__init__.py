"""How quickly the window responds, and what memory it needs. docs/window.md has the figures."""
