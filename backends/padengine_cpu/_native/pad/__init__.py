"""The paths that copy cells."""
