"""The collator."""

from collections import deque, namedtuple

import numpy as np
import pytest
import torch

import padengine as pe
from helpers import run_python
from padengine.torch import collate_fn
from torch_helpers import assert_equal, whole_numbers

TOKENS = [
    {"ids": [1, 2, 3], "labels": [4, 5, 6], "name": "a", "one_hot": torch.eye(2)[0]},
    {"ids": [], "labels": [], "name": "b", "one_hot": torch.eye(2)[1]},
]


def test_collate_equals_pad_sequence(backend):
    samples = [whole_numbers(3, n, dtype=torch.bfloat16).T for n in (2, 5, 0)]
    batch, shapes = collate_fn(samples, value=-1)
    assert_equal(batch, torch.nn.utils.rnn.pad_sequence(samples, True, -1))
    assert shapes.tolist() == [[2, 3], [5, 3], [0, 3]]


def test_collate_keeps_the_structure_of_a_sample():
    samples = [{"x": np.arange(n), "y": torch.tensor(n), "name": str(n)} for n in (2, 3)]
    got = collate_fn(samples, mode="replicate", multiple=4, align="end")
    assert got["x"][0].tolist() == [[0, 0, 0, 1], [0, 0, 1, 2]]
    assert (got["y"].tolist(), got["name"]) == ([2, 3], ["2", "3"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (torch.ones(2, dtype=torch.int32), "dtype"),
        (torch.ones(2, 2), "rank"),
    ],
)
def test_collate_names_the_bad_sample(other, message):
    with pytest.raises(pe.ArgumentError, match=rf"\[1\].*{message}"):
        collate_fn([torch.ones(1), other])


def test_collate_in_forked_workers_after_a_threaded_pad():
    run_python(
        """
        import torch
        from padengine.torch import collate_fn, pad

        pad(torch.ones(2000, 2000), (1, 1), "reflect")
        data = [(torch.rand(300 + 50 * i, 1000), i) for i in range(8)]
        loader = torch.utils.data.DataLoader(
            data, 2, num_workers=2, collate_fn=collate_fn, multiprocessing_context="fork"
        )
        batches = list(loader)
        assert len(batches) == 4
        for (batch, shapes), labels in batches:
            samples = [data[i][0] for i in labels]
            assert torch.equal(batch, torch.nn.utils.rnn.pad_sequence(samples, True))
            assert shapes.tolist() == [list(sample.shape) for sample in samples]
        """,
        env={"PADENGINE_BACKEND": "cpu"},
    )


def test_each_field_has_its_own_options_and_the_rest_are_left(backend):
    fields = {"ids": {"mask": True}, "labels": {"value": -100}}
    got = collate_fn(TOKENS, multiple=4, fields=fields)
    assert_equal(got["ids"][0], torch.tensor([[1, 2, 3, 0], [0] * 4]))
    assert_equal(got["ids"][1], got["ids"][0] > 0)
    assert got["labels"][0].tolist() == [[4, 5, 6, -100], [-100] * 4]
    assert got["name"] == ["a", "b"] and torch.equal(got["one_hot"], torch.eye(2))


def test_truncation_keeps_the_last_tokens():
    batch, mask = collate_fn([[1, 2, 3], [4]], size=2, align="end", overflow="crop", mask=True)
    assert (batch.tolist(), mask.tolist()) == ([[2, 3], [0, 4]], [[True, True], [False, True]])


@pytest.mark.parametrize("lists", [[[], []], [[1.5], [2]], [[True], [False]], [[[1, 2]], [[3, 4]]]])
def test_lists_get_the_dtype_of_torchs_tensor(lists):
    want = torch.tensor(lists) if lists[0] else torch.zeros(2, 0, dtype=torch.int64)
    assert_equal(collate_fn([(x,) for x in lists], fields={0: {}})[0][0], want)


def test_fields_by_position_and_by_name():
    Sample = namedtuple("Sample", "label clip")
    samples = [Sample(0, torch.ones(1, 2)), Sample(1, torch.ones(2, 2))]
    for key in (1, -1, "clip"):
        got = collate_fn(samples, fields={key: {"value": (7, 8)}})
        assert got.label.tolist() == [0, 1] and got.clip[0][0].tolist() == [[1, 1], [7, 8]]


def test_mixed_modes():
    options = {"mode": {0: ("constant", "replicate")}, "value": {0: 9}, "align": "center"}
    assert collate_fn([torch.tensor([1, 2])], size=4, **options)[0].tolist() == [[9, 1, 2, 2]]


def test_lists_that_nothing_asks_to_pad_are_torchs_to_collate():
    samples = [[torch.ones(n), {"box": [1, n]}] for n in (1, 2)]
    (batch, _), rest = collate_fn(samples)
    assert batch.shape == (2, 2) and [x.tolist() for x in rest["box"]] == [[1, 1], [1, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "differing lengths.*'fields'"),
        ({"fields": {"ids": {}}}, "field 'labels'.*name their fields in 'fields'"),
        ({"fields": {"id": {}}}, "'fields' names 'id'"),
        ({"fields": {"ids": {"fill": 1}}}, "'fields' has.*value"),
        ({"fields": ["ids"]}, "'fields' must be a dict"),
        ({"fields": {"ids": {"size": 2}}}, "field 'ids'.*'size' on axis 0.*'overflow'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pe.PadEngineError, match=message):
        collate_fn(TOKENS, **options)


class Scan(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "reflect", "multiple": 4, "align": "center", "mask": True},
        {"value": (7, 8), "size": (2, None), "align": "end", "overflow": "crop"},
        {
            "mode": {0: ("constant", "replicate")},
            "value": {0: 9},
            "size": (8, 2),
            "align": "center",
        },
    ],
    ids=str,
)
def test_a_subclass_and_a_gradient_pass_through(options):
    plain = [whole_numbers(n, 2) for n in (1, 3)]
    want = collate_fn(plain, **options)
    scans = collate_fn([x.as_subclass(Scan) for x in plain], **options)
    assert type(scans[0]) is Scan
    assert_equal((scans[0].as_subclass(torch.Tensor), scans[1]), want)
    tracked = collate_fn([plain[0], plain[1].requires_grad_()], **options)
    assert_equal(tracked, want)
    tracked[0].sum().backward()
    assert plain[1].grad[-1].min() >= 1


def test_tensors_stay_on_their_device():
    batch, shapes = collate_fn([torch.empty(n, device="meta") for n in (1, 3)])
    assert (batch.device.type, batch.shape, shapes.tolist()) == ("meta", (2, 3), [[1], [3]])


@pytest.mark.parametrize("kind", [tuple, deque, lambda row: range(1, len(row) + 1)])
def test_a_named_field_may_be_any_sequence_of_numbers(kind):
    for other in ([1, 2, 3], [1], []):
        samples = [{"ids": kind([1, 2, 3])}, {"ids": kind(other)}]
        batch, _ = collate_fn(samples, fields={"ids": {"size": 4}})["ids"]
        assert_equal(batch, torch.tensor([[1, 2, 3, 0], [*other, 0, 0, 0, 0][:4]]))


@pytest.mark.parametrize("fields", [None, {}, {"clip": {}}])
def test_none_fields(fields):
    samples = [{"clip": None, "name": None, "more": {"x": None}} for _ in range(2)]
    samples[1]["name"] = "b"
    want = {"clip": None, "name": [None, "b"], "more": {"x": None}}
    assert collate_fn(samples, fields=fields) == want
    samples[1]["clip"] = torch.ones(1)
    with pytest.raises(pe.ArgumentError, match=r"None where 'samples\[1\]' has type Tensor"):
        collate_fn(samples, fields=fields)


class Photograph(torch.Tensor):
    pass


MEAN, STD = torch.tensor([123.7, 116.3, 103.5]).view(3, 1, 1), [[[58.4]], [[57.1]], [[57.4]]]


def photographs(dtype=torch.uint8):
    pixels = (torch.arange(3 * 45 * 5).view(5, 45, 3) * 37).to(dtype)
    return [pixels[:height, :width].permute(2, 0, 1) for height, width in ((5, 40), (2, 45))]


def padded_after(convert, samples):
    padded = [
        torch.nn.functional.pad(convert(x), (0, 45 - x.shape[2], 0, 5 - x.shape[1]), value=-1)
        for x in samples
    ]
    return torch.stack(padded)


@pytest.mark.parametrize("kind", [torch.Tensor, Photograph])
@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("source", [torch.uint8, torch.int16, torch.uint16, torch.bfloat16])
def test_normalising(backend, source, dtype, kind):
    samples, work = photographs(source), dtype if dtype is torch.float64 else torch.float32

    def normalised(x):
        return ((x.to(work) - MEAN.to(work)) / torch.tensor(STD, dtype=work)).to(dtype)

    given = [x.as_subclass(kind) for x in samples]
    batch, _ = collate_fn(given, value=-1, dtype=dtype, mean=MEAN, std=STD)
    assert type(batch) is kind
    assert_equal(batch.as_subclass(torch.Tensor), padded_after(normalised, samples))


@pytest.mark.parametrize("kind", [torch.Tensor, Photograph])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64])
def test_a_table_for_each_channel(backend, dtype, kind):
    samples, table = photographs(torch.int8), torch.arange(768).to(dtype).view(3, 1, 1, 256)

    def looked_up(x):
        return torch.stack([table[channel, 0, 0][x[channel].long()] for channel in range(3)])

    batch, _ = collate_fn([x.as_subclass(kind) for x in samples], value=-1, table=table)
    assert_equal(batch.as_subclass(torch.Tensor), padded_after(looked_up, samples))


def test_lists_are_cast_from_their_own_values():
    samples = [{"ids": [-5, 6], "times": [0.1]}, {"ids": [], "times": [0.2, 0.3]}]
    fields = {"ids": {"dtype": torch.int16}, "times": {"dtype": np.float64}}
    batch = collate_fn(samples, fields=fields)
    assert_equal(batch["ids"][0], torch.tensor([[-5, 6], [0, 0]], dtype=torch.int16))
    assert batch["times"][0].tolist() == [[0.1, 0], [0.2, 0.3]]


def test_a_gradient_passes_through_a_conversion():
    x = torch.ones(3, requires_grad=True)
    collate_fn([x, x[:1]], mode="replicate", mean=1, std=4)[0].sum().backward()
    assert x.grad.tolist() == [1, 0.25, 0.25]


@pytest.mark.parametrize("kind", [torch.Tensor, Photograph])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"std": 0}, "'std'"),
        ({"mean": torch.ones(45)}, "'mean'"),
        ({"mean": torch.ones(1, requires_grad=True)}, "'mean' needs a gradient"),
        ({"mean": 1, "dtype": torch.int32}, "'dtype'"),
        ({"table": torch.ones(255)}, "'table'"),
        ({"table": np.zeros(256, "S1")}, "'table' asks for"),
        ({"dtype": torch.int8}, "'dtype' is int8, which cannot hold"),
        ({"dtype": torch.float8_e5m2}, "'dtype' is torch.float8_e5m2"),
    ],
)
def test_a_bad_conversion(options, message, kind):
    with pytest.raises(pe.PadEngineError, match=message):
        collate_fn([x.as_subclass(kind) for x in photographs()], **options)


def test_a_worker_builds_its_batch_in_shared_memory():
    run_python(
        """
        import torch
        from padengine.torch import collate_fn

        def collate(samples):
            batches = [collate_fn(samples, **options)[0] for options in ({}, {"std": 2})]
            return batches, [batch.is_shared() for batch in batches]

        data = [torch.full((n,), 6, dtype=torch.uint8) for n in (1, 2)]
        for workers in (0, 1):
            loader = torch.utils.data.DataLoader(data, 2, collate_fn=collate, num_workers=workers)
            [((plain, halved), are_shared)] = loader
            assert plain.tolist() == [[6, 0], [6, 6]] and halved.tolist() == [[3, 0], [3, 3]]
            assert are_shared == [workers == 1] * 2
        """
    )
