"""Getting the machine code: compiling, caching and loading it."""
