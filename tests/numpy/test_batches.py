"""A batch's cap, its offsets, and members that have no dtype of their own."""

import numpy as np
import pytest

import padengine as pe
from padengine.numpy import batch_mask, batch_offsets, pad_batch


@pytest.mark.parametrize(
    ("longest", "options", "length"),
    [
        (3, {}, 3),
        (6, {}, 6),
        (9, {"overflow": "crop"}, 6),
        (9, {"overflow": "keep"}, 9),
        (3, {"multiple": 2}, 4),
    ],
)
def test_a_batch_grows_no_further_than_its_cap(backend, longest, options, length):
    batch, shapes = pad_batch([list(range(1, longest + 1)), [7]], max_size=6, **options)
    assert batch.shape == (2, length) and shapes.tolist() == [[min(longest, length)], [1]]
    assert batch[0, :3].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": 2}, "'max_size' on axis 0 is 2; it must be 3 or more, unless 'overflow'"),
        ({"max_size": 4, "size": 4}, "both 'size' and 'max_size'"),
        ({"max_size": -1}, "'max_size' on axis 0 is -1"),
    ],
)
def test_a_bad_cap(backend, options, message):
    with pytest.raises(pe.ArgumentError, match=message):
        pad_batch([[1, 2, 3]], **options)


@pytest.mark.parametrize("align", ["start", "center", "end"])
def test_offsets_and_masks_say_where_each_cell_went(backend, align):
    arrays = [np.arange(1, 1 + h * w).reshape(h, w) for h, w in ((2, 9), (7, 3), (4, 5))]
    batch, shapes = pad_batch(arrays, size=(4, 6), align=align, overflow="crop")
    offsets = batch_offsets([array.shape for array in arrays], (4, 6), align=align)
    assert np.array_equal(batch_mask(shapes, (4, 6), align=align), batch > 0)
    for slot, array, offset in zip(batch, arrays, offsets, strict=True):
        assert np.array_equal(slot, pe.numpy.window(array, -offset, (4, 6)))


def test_the_errors_of_a_mask_name_its_own_arguments():
    with pytest.raises(pe.ArgumentError, match="'size' on axis 0 is 4; it must be 9 or more$"):
        batch_mask([[9]], [4])
    with pytest.raises(pe.ArgumentError, match="'shapes' holds -1"):
        batch_offsets([[-1]], [4])


def test_words_of_any_length(backend):
    batch, _ = pad_batch([["a", "bc"], [], ["def"]], constant_value="<pad>")
    assert batch.tolist() == [["a", "bc"], ["<pad>"] * 2, ["def", "<pad>"]]
    assert pad_batch([np.array([b"a"]), np.array([b"bc"])])[0].tolist() == [[b"a"], [b"bc"]]


def test_an_array_made_from_an_empty_list_fits_any_batch(backend):
    batch, shapes = pad_batch([np.array([]), np.ones((2, 4), "i2")])
    assert (batch.shape, batch.dtype, shapes.tolist()) == ((2, 2, 4), "i2", [[0, 4], [2, 4]])


def test_many_members_are_checked_together_before_out_is_written(backend, monkeypatch):
    rows, out, checks = [np.arange(3)] * 500, np.zeros((500, 3), "i2"), []
    check = pe.backend.Conversion.check
    monkeypatch.setattr(pe.backend.Conversion, "check", lambda *a: checks.append(check(*a)))
    pad_batch(rows, dtype="i2", out=out)
    assert (out == rows[0]).all() and (len(checks) < 5 or backend != "cpu")
