"""What a type checker must accept and catch. An ignore that it does not need is an error too."""

# pyright: reportUnnecessaryTypeIgnoreComment=error

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import padengine as pe
from padengine.numpy import pad, unpad, window, windows


def accepted(x: NDArray[np.uint8]) -> None:
    assert_type(pad(x, 1), NDArray[np.uint8])
    assert_type(pad(x, ((1, 2), (0, 0)), "constant", constant_values=(0, 9)), NDArray[np.uint8])
    assert_type(pad(x, {0: (1, 2)}, "mean", stat_length=2), NDArray[np.uint8])
    assert_type(pad(x, 1, ["wrap", ("edge", "constant")], out=x), NDArray[np.uint8])
    assert_type(pad(x, 1, lambda *_: None, anything=1), NDArray[np.uint8])
    assert_type(pad([1, 2], 1, "reflect", reflect_type="odd"), NDArray[Any])
    assert_type(unpad(window(x, [0], [4], {0: "edge"}), 1), NDArray[np.uint8])
    assert_type(windows(x, [[0]], 4, "wrap"), NDArray[np.uint8])
    assert_type(pe.pad(x, 1, "reflect"), pe.Tensor)


def caught(x: NDArray[np.uint8]) -> None:
    pad(x, 1, mode="refelct")  # type: ignore
    pad(x, 1, constant_value=0)  # type: ignore
    pad(x, 1, "reflect", reflect_type="od")  # type: ignore
    pad(x, 1, ["wrap", "egde"])  # type: ignore
    pe.pad(x, 1, "refelct")  # type: ignore
    window(x, [0], [4], "refelct")  # type: ignore
