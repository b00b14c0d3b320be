"""The sizes, in bytes, at which one path takes over from another. Tests change them."""


class Tuning:
    """Every path gives the same bytes at any setting."""

    bytes_per_thread = 384 * 1024  # Less than this takes no longer than waking a thread.
    largest_chunk = 512 * 1024
    streamed_traffic = 16 * 2**20  # Input plus output: about half of a last-level cache.
    streamed_batch = 2048
    largest_item = 2048  # A wider item is a row of its own, so that threads can share it.
    longest_tiled_row = 256
    largest_tile = 2048
    smallest_tiled_output = 2048  # Less than this never repays building the recipe.
    longest_listed_row = 1024
    largest_listed_block = 16384
    fewest_listed_blocks = 32
