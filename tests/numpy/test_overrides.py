"""Arrays that are more than their numbers: they keep their unit or mask, or are refused."""

import astropy.units as u
import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

import padengine as pe
import padengine.dask
from helpers import MODES, assert_same_bytes, run_python
from padengine.numpy import pad

METRES, MASKED = np.array([1.0, 2, 3]) * u.m, np.ma.masked_equal([1.0, 2, 3], 2)


class AsksNumpy:
    def __array_function__(self, function, types, args, kwargs):
        return ("mine", args[1:], kwargs) if function is np.pad else NotImplemented


@pytest.mark.parametrize("is_in_numpys_place", [False, True])
def test_an_override_gets_its_own_answer(is_in_numpys_place, monkeypatch):
    if is_in_numpys_place:
        monkeypatch.setattr(np, "pad", pad)
    assert pad(METRES, 1, constant_values=1 * u.km).to_value(u.m).tolist() == [1000, 1, 2, 3, 1000]
    lazy = pad(da.ones(4, chunks=2), 1, "edge")
    assert isinstance(lazy, da.Array) and lazy.sum().compute() == 6
    assert pad(AsksNumpy(), 2, "mean", stat_length=1) == ("mine", (2, "mean"), {"stat_length": 1})
    with pytest.raises(pe.ArgumentTypeError, match="Quantity has its own pad"):
        pad(METRES, 1, out=np.empty(5))


def test_a_library_that_is_imported_once_ours_is_in_numpys_place():
    run_python(
        """
        import warnings, numpy as np, padengine.numpy
        warnings.simplefilter("error")
        np.pad = padengine.numpy.pad
        import astropy.units as u
        assert str(np.pad([1] * u.m, (1, 0), constant_values=1 * u.km)[0]) == "1000.0 m"
        """
    )


def hidden(x):
    return da.from_delayed(dask.delayed(lambda: x)(), x.shape, x.dtype)


@pytest.mark.parametrize(("x", "message"), [(METRES, "unit 'm'"), (MASKED, "masked cells")])
@pytest.mark.parametrize(
    "call",
    [
        pe.tensor,
        lambda x: pe.tensor([x, x]),
        lambda x: pe.pad(x, 1),
        lambda x: pe.pad([[1.0, 2, 3]], {0: 1}, constant_value=x),
        lambda x: pe.pad([1.0], 1, constant_value=x[1]),
        lambda x: pe.window(hidden(x), [0], [4]),
        lambda x: pe.numpy.unpad(x, 1),
        lambda x: pe.numpy.window(x, [0], [4]),
        lambda x: pe.numpy.windows(x, [0], 4),
        lambda x: pe.numpy.pad_batch([np.ones(2), x]),
        lambda x: pe.numpy.fill_halo(x.copy(), 1),
        lambda x: pe.numpy.stitch([x], [0], np.ones(3)),
        lambda x: pe.numpy.stitch([np.ones(3)], [0], x.copy()),
    ],
)
def test_the_other_entry_points_refuse_by_name(call, x, message):
    with pytest.raises(pe.ArgumentTypeError, match=message):
        call(x)


def test_dask_refuses_a_unit():
    for x in (METRES, hidden(METRES)):
        with pytest.raises(pe.ArgumentTypeError, match="unit 'm'"):
            padengine.dask.pad(x, 1, "edge").compute()


def test_a_mask_that_hides_nothing_is_no_loss():
    assert pe.pad(np.ma.masked_equal([1, 2], 9), 1).tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("dtype", ["i2", "f8"])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in (*MODES, "mean", "median", "maximum")),
        ("constant", {"constant_values": ((1.7, 2), (3, 4))}),
        ("reflect", {"reflect_type": "odd"}),
        ("linear_ramp", {"end_values": ((1, 2), (3, 4))}),
        ("minimum", {"stat_length": 2}),
        (lambda row, widths, axis, options: row.__iadd__(row[::-1] + options["add"]), {"add": 2}),
    ],
)
def test_a_dask_array_stays_lazy_and_gets_numpys_values(mode, options, dtype):
    x, widths = (np.arange(20).reshape(4, 5) ** 2 % 17).astype(dtype), ((1, 10), (13, 0))
    want = np.pad(x, widths, mode, **options)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
        lazy = pad(da.from_array(x, 2), widths, mode, **options)
    assert lazy.shape == want.shape
    assert_same_bytes(lazy.compute(scheduler="sync"), want)
    out = np.empty_like(want)
    assert pad(da.from_array(x, 2), widths, mode, out=out, **options) is out
    assert_same_bytes(out, want)


def test_a_dask_arrays_bad_arguments_are_refused_at_once():
    for mode, options in [("mirror", {}), ("edge", {"end_values": 1})]:
        with pytest.raises(ValueError, match="not supported|unsupported"):
            pad(da.ones(3), 1, mode, **options)


def test_dask_chunks_keep_their_objects_and_masks():
    words = np.array(["a", None], object)
    assert pad(da.from_array(words, 1), (0, 3), "wrap").compute().tolist() == [*words, *words, "a"]
    lazy = da.from_array(MASKED, 2)
    assert pad(lazy, (0, 5), "wrap").compute().tolist() == [1, None, 3] * 2 + [1, None]


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("linear_ramp", "mean", "maximum")),
        ("median", {"stat_length": (3, 5)}),
        ("symmetric", {"reflect_type": "odd"}),
    ],
)
def test_a_long_dask_axis_is_never_one_chunk(mode, options, monkeypatch):
    monkeypatch.setattr("padengine.numpy._foreign._LONGEST_WHOLE_AXIS", 100)
    x = np.arange(300) ** 2 % 91
    lazy = pad(da.from_array(x, 30), (2, 3), mode, **options)
    assert_same_bytes(lazy.compute(scheduler="sync"), np.pad(x, (2, 3), mode, **options))
    lengths = []
    with Callback(posttask=lambda _, result, *rest: lengths.append(np.size(result))):
        lazy.compute(scheduler="sync")
    assert sorted(lengths)[-2] == 30  # The largest is the joined result.
