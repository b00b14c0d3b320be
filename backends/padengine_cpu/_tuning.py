"""The sizes, in bytes, at which one path takes over from another."""

from contextlib import suppress

from padengine_cpu._records import as_struct

_LARGEST_USEFUL_CACHE = 32 * 2**20  # A larger one is split between groups of cores, or tenants.
_NEVER = 2**62


def _last_level_cache() -> int:
    with suppress(OSError, ValueError), open("/sys/devices/system/cpu/cpu0/cache/index3/size") as f:
        return min(int(f.read().rstrip("K\n")) * 1024, _LARGEST_USEFUL_CACHE)
    return _LARGEST_USEFUL_CACHE


class Thresholds:
    """Each launch reads these and sizes its buffers by them. Any values give the same bytes."""

    # Threads
    bytes_per_thread: int = 192 * 1024  # Less than this takes no longer than sharing it.
    smallest_waking_job: int = 1536 * 1024  # A smaller one seldom wakes sleeping workers.
    smallest_without_gil: int = 32768
    piece_cost: int = 1024  # Laying out a piece takes as long as copying this many bytes.
    largest_chunk: int = 256 * 1024  # what a thread claims at a time
    # Streaming
    streamed_traffic: int = _last_level_cache()  # of input plus output; less stays in the cache
    streamed_batch: int = 2048
    shortest_direct_run: int = 2048  # A run this long is streamed straight from the source.
    read_ahead: int = 4096
    # Runs and rows
    largest_item: int = 2048  # A wider item is a row of its own, so that threads can share it.
    band: int = 16384  # Rows are written a run at a time, in bands that fit the first-level cache.
    copy_ahead: int = 2048  # how far ahead a copy prefetches its source and its target
    shortest_memcpy: int = 32768  # The C library knows which CPUs can write a line unread.
    largest_memcpy_job: int = 2**20  # Past the second-level cache, prefetching gains more.
    shortest_copied_row: int = 64
    longest_copied_row: int = 16384
    fewest_copied_rows: int = 16  # a count: fewer never repay building their steps
    # Microtiles
    longest_microtile_row: int = 256
    largest_microtile: int = 4096
    longest_plane_row: int = 128  # Planes of such rows go to microtiles, if there are so many:
    fewest_planes: int = 128
    fewest_microtiles: int = 32  # a count, as for rows
    longest_summed_row: int = 1024  # These three are the gradient's.
    largest_summed_microtile: int = 16384
    fewest_summed_microtiles: int = 16
    # Conversions
    converted_tile: int = 4096  # a count of elements
    converted_batch: int = 16384  # in place of `streamed_batch`: each batch costs more to begin
    # Repeats
    smallest_repeated_output: int = 16384
    shortest_repeated_row: int = 2048
    longest_repeated_row: int = 256  # of a source that is not strided


Tuning = as_struct(Thresholds)


def suit_cpu(name: str, features: list[str]) -> None:
    """Adjust the thresholds to a CPU, by LLVM's name for its design and its list of features."""
    if name in ("skylake-avx512", "cascadelake", "cooperlake"):
        # Their cores stream more slowly than they store with prefetching.
        Tuning.streamed_traffic = _NEVER
    if "+sse4a" in features:
        # On AMD, `memcpy` takes over twice as long between addresses that are not aligned alike.
        Tuning.largest_memcpy_job = 0
