"""Tensors, and what watches them: scopes, leak checks, counts and tapes."""
