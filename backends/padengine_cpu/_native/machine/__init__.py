"""What any kernel is made of: operations on addresses, vectors, copies and calls to the host."""
