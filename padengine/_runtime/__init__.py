"""Backends, their kernels and their memory. Nothing here knows a Tensor."""
