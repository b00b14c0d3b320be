"""The paths that sum gradients."""
