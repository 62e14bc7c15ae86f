"""What `import heedmap` offers. The commands are its clients."""
