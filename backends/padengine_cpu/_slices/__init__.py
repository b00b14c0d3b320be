"""The first stage: the kernels as NumPy copies and additions, which need no compiler."""
