"""Getting the machine code: compiling it in a child process, and loading it."""
