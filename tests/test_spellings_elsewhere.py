"""Another library's name for a mode or a keyword, in Dask, xarray, numba and the command."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numba import errors, njit

import padengine as pe
import padengine.dask
import padengine.xarray
from cli_helpers import pad_command  # noqa: F401
from padengine._arguments.spellings import OTHER_MODE_NAMES
from padengine.numba import at

X = np.array([4, 7, 9])
CALLS = {
    "dask": lambda **options: padengine.dask.pad(da.from_array(X), 1, **options),
    "xarray": lambda **options: padengine.xarray.pad(
        xr.DataArray(X, dims="x"), {"x": 1}, **options
    ),
    "at": lambda **options: at(X, -1, **options),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS.keys())


@each_call
@pytest.mark.parametrize(("theirs", "ours"), OTHER_MODE_NAMES.items())
def test_the_error_for_a_mode_names_ours(call, theirs, ours):
    message = f"^(pad|at): 'mode' .*; for '{theirs}', write '{ours}'$"
    with pytest.raises(pe.ArgumentError, match=message):
        call(mode=theirs)


@pytest.mark.parametrize(("name", "axis"), [("dask", 0), ("xarray", "x"), ("at", 0)])
def test_the_error_for_the_mode_of_one_side_names_ours(name, axis):
    with pytest.raises(pe.ArgumentError, match=r"; for 'circular', write 'wrap'$"):
        CALLS[name](mode={axis: ("edge", "circular")})


@each_call
@pytest.mark.parametrize(
    ("theirs", "hint"),
    [
        ("constant_values", "; for 'constant_values', write 'constant_value'"),
        ("cval", "; for 'cval', write 'constant_value'"),
        ("padding_mode", "; for 'padding_mode', write 'mode'"),
        ("colour", ""),
    ],
)
def test_the_error_for_a_keyword_names_ours(call, theirs, hint):
    message = rf"^(pad|at)\(\) got an unexpected keyword argument '{theirs}'{hint}$"
    with pytest.raises(pe.ArgumentTypeError, match=message):
        call(**{theirs: 1})


@pytest.mark.parametrize(
    ("function", "hint"),
    [
        (lambda x: at(x, -1, "replicate"), "for 'replicate', write 'edge'"),
        (lambda x: np.pad(x, 1, mode="circular"), "for 'circular', write 'wrap'"),
        (lambda x: at(x, -1, cval=1), "for 'cval', write 'constant_value'"),
    ],
)
def test_a_typing_error_names_ours(function, hint):
    with pytest.raises(errors.TypingError, match=hint):
        njit(function)(X)


def test_at_compiles_with_its_own_keywords():
    assert njit(lambda x: at(x, index=-1, mode="constant", constant_value=5))(X) == 5


@pytest.mark.parametrize(("theirs", "ours"), OTHER_MODE_NAMES.items())
def test_the_command_takes_each_name(pad, theirs, ours):
    np.save("in.npy", X)
    pad(f"in.npy out.npy --width 2 --mode {theirs}")
    assert np.load("out.npy").tolist() == np.pad(X, 2, ours).tolist()
