"""Windows of arrays that are read on demand: Zarr, h5py, Dask and their like."""

from typing import Any

from numpy.typing import NDArray

from padengine._ops.gather import gather_array
from padengine._planning.box import window_box
from padengine._planning.call import dense_call
from padengine._planning.layout import c_order
from padengine._planning.paddings import as_window
from padengine._planning.regions import narrowed
from padengine._planning.sides import padding_of
from padengine._planning.values import check_lazy


def lazy_window(array: Any, start: Any, shape: Any, mode: Any, value: Any) -> NDArray[Any]:
    """A window of `array`, which is asked only for the cells that the window reads."""
    check_lazy("window", "x", array)
    window = as_window(start, shape, len(array.shape))
    part, padding = narrowed(array, padding_of("window", window_box, array, window, mode, value))
    return gather_array(dense_call(padding, part, c_order(part.ndim)), part)
