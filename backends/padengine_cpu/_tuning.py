"""The sizes, in bytes, at which one path takes over from another. Tests change them."""

from contextlib import suppress
from pathlib import Path

_LARGEST_USEFUL_CACHE = 32 * 2**20  # A larger one is split between groups of cores, or tenants.


def _last_level_cache() -> int:
    with suppress(OSError, ValueError):
        kibibytes = Path("/sys/devices/system/cpu/cpu0/cache/index3/size").read_text()
        return min(int(kibibytes.rstrip("K\n")) * 1024, _LARGEST_USEFUL_CACHE)
    return _LARGEST_USEFUL_CACHE


class Tuning:
    """Every path gives the same bytes at any setting."""

    bytes_per_thread = 384 * 1024  # Less than this takes no longer than waking a thread.
    streamed_traffic = _last_level_cache()  # of input plus output
    streamed_batch = 2048
    largest_item = 2048  # A wider item is a row of its own, so that threads can share it.
    longest_tiled_row = 256
    largest_tile = 2048
    smallest_tiled_output = 2048  # Less than this never repays building the recipe.
    longest_listed_row = 1024
    largest_listed_block = 16384
    fewest_listed_blocks = 32
