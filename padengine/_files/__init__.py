"""Padding files: one module per format, and the steps that they share."""
