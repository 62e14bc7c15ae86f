"""The commands, one to a file. Each imports its heavy needs late, so --help is instant."""
