"""The sizes, in bytes, at which one path takes over from another."""

from contextlib import suppress

from padengine_cpu._records import as_struct

_LARGEST_USEFUL_CACHE = 32 * 2**20  # A larger one is split between groups of cores, or tenants.


def _last_level_cache() -> int:
    with suppress(OSError, ValueError), open("/sys/devices/system/cpu/cpu0/cache/index3/size") as f:
        return min(int(f.read().rstrip("K\n")) * 1024, _LARGEST_USEFUL_CACHE)
    return _LARGEST_USEFUL_CACHE


class Thresholds:
    """Each launch reads these and sizes its buffers by them. Any values give the same bytes."""

    bytes_per_thread: int = 192 * 1024  # Less than this takes no longer than sharing it.
    smallest_waking_job: int = (
        1536 * 1024
    )  # A smaller one wakes sleeping workers only now and then.
    smallest_without_gil: int = 32768
    piece_cost: int = 1024  # Laying out a piece takes as long as copying this many bytes.
    largest_chunk: int = 256 * 1024  # what a thread claims at a time
    streamed_traffic: int = _last_level_cache()  # of input plus output
    streamed_batch: int = 1024
    shortest_streamed_row: int = 0
    shortest_direct_run: int = 2048  # A run this long is streamed straight from the source.
    read_ahead: int = 4096
    largest_item: int = 2048  # A wider item is a row of its own, so that threads can share it.
    band: int = 16384  # Rows are written a run at a time, in bands that fit the first-level cache.
    copy_ahead: int = 2048  # how far ahead a copy prefetches its source and its target
    # In the cache, the C library knows which CPUs can write a line without reading it.
    shortest_memcpy: int = 32768
    largest_memcpy_job: int = 2**20
    shortest_copied_row: int = 64
    longest_copied_row: int = 16384
    fewest_copied_rows: int = 16  # a count
    longest_microtile_row: int = 256
    largest_microtile: int = 2048
    fewest_microtiles: int = 32  # a count: fewer never repay building their steps
    smallest_repeated_output: int = 16384
    shortest_repeated_row: int = 256
    longest_repeated_row: int = 256  # of a source that is not strided
    longest_summed_row: int = 1024
    largest_summed_microtile: int = 16384
    fewest_summed_microtiles: int = 16  # a count


Tuning = as_struct(Thresholds)
