"""What can be measured on a finished run. The window and the commands share these."""
