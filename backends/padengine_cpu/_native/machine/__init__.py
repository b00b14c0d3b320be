"""What any kernel is made of: operations on addresses, vectors, copies and calls to the host."""

from numba.core.registry import cpu_target

TRIPLE, CPU_NAME, FEATURES = cpu_target.target_context.codegen().magic_tuple()
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))


def has_feature(name: str) -> bool:
    """Whether the CPU that numba compiles for has an LLVM target feature."""
    return f"+{name}" in FEATURES.split(",")
