"""The commands that start with `ringkas corpus`."""
