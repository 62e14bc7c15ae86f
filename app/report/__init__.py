"""Results as sentences, tables and JSON: the same in the terminal, the window and exports."""
