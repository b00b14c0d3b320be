"""The size of the tiles that a file is padded in, each of which fits in memory."""

import math

from padengine._call.layout import Shape

TILE_BYTES = 32 * 2**20
_MOST_CHUNKS_IN_A_TILE = 128  # Ctrl-C waits while a tile is read.


def of_whole_chunks(shape: Shape, chunk: Shape, itemsize: int) -> Shape:
    """The shape of a tile of whole chunks.

    It is close to a cube, which has the fewest chunks on its faces, where two tiles may read them.
    """
    most = min(TILE_BYTES // (math.prod(chunk) * itemsize), _MOST_CHUNKS_IN_A_TILE)
    counts = [1] * len(shape)
    while short := [a for a, length in enumerate(shape) if counts[a] * chunk[a] < length]:
        axis = min(short, key=counts.__getitem__)
        if math.prod(counts) // counts[axis] * (counts[axis] + 1) > most:
            break
        counts[axis] += 1
    return tuple(count * length for count, length in zip(counts, chunk, strict=True))
