"""Padding a picture in height and width."""

from dataclasses import replace
from typing import Any, NamedTuple

from padengine._errors import ArgumentError
from padengine._files.images.colours import Filled, fill_for
from padengine._files.images.picture import Picture, Pixels
from padengine._files.request import Request
from padengine._ops.gather import gather_array
from padengine._planning.call import dense_call
from padengine._planning.layout import Outline, c_order


class Padded(NamedTuple):
    array: Pixels
    borders: tuple[int, ...]


def padded(picture: Picture, request: Request) -> Picture:
    """`picture` with the border that `request` asks for."""
    picture, value = fill_for(picture, request.value) if request.has_fill else Filled(picture, None)
    result = padded_array(picture.pixels, (0, 1), request, value)
    return replace(picture, pixels=result.array, borders=result.borders)


def padded_array(array: Pixels, axes: tuple[int, int], request: Request, value: Any) -> Padded:
    """`array`, whose height and width are `axes`, with the border that `request` asks for."""
    padding = request.of_image(Outline(array.shape, array.dtype), axes, value)
    height, width = (padding.box[axis].length for axis in axes)
    if not 0 < min(height, width) <= max(height, width) < 2**31:
        raise ArgumentError(f"an image cannot be {height} pixels high and {width} wide")
    call = dense_call(padding, array, c_order(array.ndim))
    rows, columns = request.pairs(tuple(array.shape[axis] for axis in axes))
    return Padded(gather_array(call, array), (*rows, *columns))
