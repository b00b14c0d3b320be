"""The path that converts cells."""
