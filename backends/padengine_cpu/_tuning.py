"""The thresholds of this process, and how they differ between CPUs."""

from contextlib import suppress

from padengine_cpu._records import Thresholds, as_struct

_NEVER = 2**62
Tuning = as_struct(Thresholds)


def suit_cpu(name: str, features: list[str]) -> None:
    """Adjust the thresholds to a CPU, by LLVM's name for its design and its list of features."""
    with suppress(OSError, ValueError), open("/sys/devices/system/cpu/cpu0/cache/index3/size") as f:
        last_level_cache = int(f.read().rstrip("K\n")) * 1024
        Tuning.streamed_traffic = min(last_level_cache, Thresholds.streamed_traffic)
    if name in ("skylake-avx512", "cascadelake", "cooperlake"):
        # Their cores stream more slowly than they store with prefetching.
        Tuning.streamed_traffic = _NEVER
    if "+sse4a" in features:
        # On AMD, `memcpy` takes over twice as long between addresses that are not aligned alike.
        Tuning.largest_memcpy_job = 0
