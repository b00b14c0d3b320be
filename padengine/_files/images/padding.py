"""Padding a picture in height and width."""

from dataclasses import replace
from typing import Any

from padengine._call.border import Padding
from padengine._call.call import dense_call
from padengine._call.layout import c_order
from padengine._files.images.colours import Filled, fill_for
from padengine._files.images.picture import Picture, Pixels
from padengine._files.request import Request
from padengine._ops.gather import gather_array


def padded(picture: Picture, request: Request, kind: str) -> Picture:
    """`picture` with the border that `request` asks for, to be saved in format `kind`."""
    change = request.change(picture.pixels.shape[:2], kind)
    picture, value = fill_for(picture, request.value) if request.has_fill else Filled(picture, None)
    pixels = padded_array(picture.pixels, (0, 1), request, value)
    borders = (change.top, change.bottom, change.left, change.right)
    return replace(picture, pixels=pixels, borders=borders)


def padded_array(array: Pixels, axes: tuple[int, int], request: Request, value: Any) -> Pixels:
    """`array`, whose height and width are `axes`, with the border that `request` asks for."""
    return gathered(array, request.of_image(array, axes, value))


def gathered(array: Pixels, padding: Padding) -> Pixels:
    """`padding` of `array`, in a new row-major array."""
    return gather_array(dense_call(padding, array, c_order(array.ndim)), array)
