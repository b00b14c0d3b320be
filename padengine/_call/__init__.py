"""What a kernel is asked to do: boxes, borders and calls."""
