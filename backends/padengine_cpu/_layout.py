"""The table of int64 through which Python describes a launch to compiled code.

A kernel produces its output as a flat sequence of cells, and can produce any range of them.
"""

CELLS = 0  # how many cells the output has
WIDTH = 1  # bytes per cell
BATCH = 2  # cells per streamed batch, or 0 for ordinary stores
MODE = 3
RANK = 4
OFFSET = 5  # from the source's first element to the first that the plan reads
SOURCE_END = 6  # from the source's first element to just past the highest byte read
PATTERN = 7  # the `id` of the fill's array
PERIOD = 8  # bytes after which the fill repeats
RECIPE = 9  # the `id` of the recipe for a cell that is a small padded block, or 0
OUTER_RANK = 10  # gradient: the axes outside such a block
ITEM_LANES = 11  # gradient: floats per item
AXES = 12

# The words of one axis. The gradient's stride is that of dy, and it has no fill.
SIZE, LENGTH, START, STRIDE, FILL_STRIDE, QUIET_LOW, QUIET_HIGH = range(7)
AXIS_WORDS = 7

CONSTANT, REFLECT, SYMMETRIC, EDGE, WRAP = range(5)
LARGEST_STREAMED_BATCH = 16384
