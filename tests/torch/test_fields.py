"""The collator on samples as real datasets have them."""

from collections import UserDict, deque
from enum import IntEnum
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import padengine as pe
from padengine.torch import collate_fn

IMAGES = [torch.full((3, h, w), 200, dtype=torch.uint8) for h, w in ((2, 3), (4, 1))]
TOKENS = [{"ids": [5, 6, 7], "labels": [1, 2, 3]}, {"ids": [8], "labels": [4]}]


class Scan(torch.Tensor):
    pass


def test_a_conversion_of_several_arrays_is_refused_with_what_to_write():
    samples = [(image, {"classes": np.full((2, 2), 7)}) for image in IMAGES]
    hint = r"fields={0: {'std': \.\.\.}, \(1, 'classes'\): {}}"
    with pytest.raises(pe.ArgumentError, match=hint):
        collate_fn(samples, std=255)
    (images, _), rest = collate_fn(samples, fields={0: {"std": 100}, (1, "classes"): {}})
    assert images.max() == 2 and (rest["classes"][0] == 7).all()
    assert collate_fn([(image, 7) for image in IMAGES], std=100)[1].tolist() == [7, 7]


@pytest.mark.parametrize("fields", [None, {}])
@pytest.mark.parametrize("order", [1, -1])
def test_a_key_that_some_samples_lack_is_refused(fields, order):
    samples = [[{"a": 1}], [{"a": 2, "boxes": torch.ones(1)}]][::order]
    with pytest.raises(pe.ArgumentError, match=r"field 0: 'samples\[1\]' has .*'boxes'"):
        collate_fn(samples, fields=fields)


@pytest.mark.parametrize("kind", [UserDict, MappingProxyType])
@pytest.mark.parametrize("options", [{"fields": {"ids": {}, "labels": None}}, {"mask": "mask"}])
def test_a_mapping_keeps_its_class_and_its_samples(kind, options):
    samples = [kind(dict(sample)) for sample in TOKENS]
    assert type(collate_fn(samples, **options)) is kind and [*map(dict, samples)] == TOKENS


@pytest.mark.parametrize("kind", [torch.Tensor, Scan])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tensor_of_an_empty_list_fits_any_batch(kind, order):
    samples = [torch.tensor(rows).as_subclass(kind) for rows in ([[1, 2]], [])][::order]
    batch, shapes = collate_fn(samples)
    assert batch.dtype == torch.int64 and batch.tolist()[::order] == [[[1, 2]], [[0, 0]]]
    assert shapes.tolist()[::order] == [[1, 2], [0, 2]]


@pytest.mark.parametrize("kind", [torch.Tensor, Scan])
def test_channels_last_and_a_detectors_mask(backend, kind):
    samples, options = [x.as_subclass(kind) for x in IMAGES], {"std": 2, "align": "end"}
    last = {"memory_format": torch.channels_last, "mask": True, "mask_axes": (1, 2)}
    run = pe.profile(lambda: collate_fn(samples, **options, **last))
    (batch, mask), want = run.result, collate_fn(IMAGES, **options)[0]
    assert batch.is_contiguous(memory_format=torch.channels_last) and batch.equal(want)
    assert mask.equal(want[:, 0] > 0) and len(run.kernels) == (kind is torch.Tensor)


def test_a_mask_under_a_key_leaves_bare_tensors():
    fields = {"ids": {}, "labels": {"value": -100}}
    batch = collate_fn(TOKENS, mask="attention", max_size=2, overflow="crop", fields=fields)
    assert {key: value.tolist() for key, value in batch.items()} == {
        "ids": [[5, 6], [8, 0]],
        "labels": [[1, 2], [4, -100]],
        "attention": [[True, True], [True, False]],
    }


@pytest.mark.parametrize("fields", [None, {"ids": {"align": "end", "value": 9}}])
def test_a_samples_own_mask_is_padded_with_zeros(fields):
    samples = [{"mask": [1, 0, 1], "ids": [5, 6, 7]}, {"mask": [1], "ids": [8]}]
    batch = collate_fn(samples, mask="mask", value=9, fields=fields)
    step = -1 if fields else 1
    assert batch["mask"].tolist() == [[1, 0, 1], [1, 0, 0][::step]]
    assert batch["ids"].tolist() == [[5, 6, 7], [8, 9, 9][::step]]


def test_a_tuple_that_is_a_key_is_no_path_and_none_leaves_a_list():
    samples = [{(0, 1): [1] * n, "name": ("a", n)} for n in (1, 2)]
    batch = collate_fn(samples, fields={(0, 1): {}, "name": None})
    assert batch[0, 1][0].tolist() == [[1, 0], [1, 1]] and batch["name"] == [("a", 1), ("a", 2)]


def test_flipped_and_read_only_arrays(recwarn):
    frame = np.broadcast_to(np.arange(3, dtype="u1"), (2, 3))
    assert collate_fn([frame[:, ::-1]])[0].tolist() == [[[2, 1, 0]] * 2] and not recwarn


def test_lists_under_another_default_device():
    with torch.device("meta"):
        batch, mask = collate_fn([[1.0, 2.0], [3.0]], mask=True)
    assert batch.tolist() == [[1, 2], [3, 0]] and mask.is_cpu


@pytest.mark.parametrize("options", [{}, {"fields": {}}, {"fields": {0: {}}}])
def test_a_masked_cell_never_becomes_data(options):
    for first in (np.ma.masked_equal([1, 2], 2), np.ones(2, int), torch.ones(2, dtype=int)):
        with pytest.raises(pe.ArgumentTypeError, match="masked cells"):
            collate_fn([(first,), (np.ma.masked_equal([1, 2], 2),)], **options)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (IMAGES, {"value": [1, 2]}, "^collate_fn: 'value', read as shape"),
        ([np.ones(1), np.ones((1, 1))], {}, r"'samples\[1\]' has rank 2"),
        ([np.ones(0), np.ones(1)], {"mode": "replicate"}, r"samples\[0\].*'replicate'"),
        (IMAGES, {"mask": "key"}, "in no mapping"),
        (IMAGES, {"mask_axes": 3}, "'mask_axes' names axis 3"),
        (IMAGES, {"memory_format": torch.channels_last_3d}, "'memory_format'.*rank 4"),
        ([{"a": [1], "b": [1, 2]}], {"mask": "m"}, "field 'b': its mask differs"),
        ([(1, {"a": 1})], {"fields": {(1, "b"): {}}}, r"names \(1, 'b'\).*\['a'\]"),
        ([np.array(["a"])], {}, "which no tensor holds"),
    ],
)
def test_an_error_names_only_what_the_function_has(samples, options, message):
    with pytest.raises(pe.PadEngineError, match=message) as caught:
        collate_fn(samples, **options)
    assert "constant_value" not in str(caught.value) and "'arrays" not in str(caught.value)


@pytest.mark.parametrize("mask", [False, True])
def test_the_keys_0_and_1_are_not_taken_for_a_samples_own_mask(mask):
    samples = [{0: torch.ones(n), 1: torch.ones(n), 2: torch.ones(2)} for n in (1, 2)]
    batch = collate_fn(samples, value=7, mask=mask)
    assert batch[0][0].tolist() == batch[1][0].tolist() == [[1, 7], [1, 1]]
    batch = collate_fn(samples[1:], mask=mask, fields={2: {}})
    assert batch[0].tolist() == batch[1].tolist() == [[1, 1]]


@pytest.mark.parametrize("fields", [{"ids": {}}, {"ids": {}, "seen": {}}])
def test_a_samples_own_mask_never_gets_the_default_fill(fields):
    samples = [{"seen": [1] * count, "ids": [5] * count} for count in (2, 1)]
    batch = collate_fn(samples, value=9, mask="seen", fields=fields)
    assert list(batch) == ["seen", "ids"]
    assert batch["ids"].tolist() == [[5, 5], [5, 9]] and batch["seen"].tolist() == [[1, 1], [1, 0]]


def test_a_samples_own_mask_keeps_the_options_that_name_it():
    samples = [{"ids": [5] * count, "seen": [1] * count} for count in (2, 1)]
    fields = {"ids": {"mask": "seen"}, "seen": {"dtype": torch.bool}}
    seen = collate_fn(samples, fields=fields)["seen"]
    assert seen.dtype is torch.bool and seen.tolist() == [[True, True], [True, False]]


def test_a_samples_own_mask_may_have_fewer_axes():
    samples = [{"seen": torch.ones(image.shape[1:]), "image": image} for image in IMAGES]
    options = {"size": {1: 6, 2: 5}, "align": "center", "mask": "seen", "mask_axes": (1, 2)}
    batch = collate_fn(samples, fields={"image": options})
    assert batch["seen"].shape == (2, 6, 5) and batch["seen"].equal(batch["image"][:, 0] / 200)


@pytest.mark.parametrize("make", [np.array, torch.tensor])
def test_lists_may_stand_among_arrays(make):
    boxes = [[], make([[1, 2]]), [[3, 4], [5, 6]], []]
    batch, shapes = collate_fn([{"boxes": own} for own in boxes])["boxes"]
    assert shapes[:, 0].tolist() == [0, 1, 2, 0]
    assert batch.sum(2).tolist() == [[0, 0], [3, 0], [7, 11], [0, 0]]


def test_labels_may_be_members_of_an_enum():
    cat, dog = IntEnum("Animal", "CAT DOG")
    assert collate_fn([[cat, dog], [dog]], mask=True)[0].tolist() == [[1, 2], [2, 0]]


def test_what_is_not_padded_comes_in_the_classes_that_torch_gives():
    samples = [("cat.jpg", deque([1, 2])), ("dog.jpg", deque([3, 4]))]
    assert repr(collate_fn(samples)) == repr(default_collate(samples))
    assert collate_fn(samples, fields={1: {}})[0] == ["cat.jpg", "dog.jpg"]
