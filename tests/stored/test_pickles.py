"""What a release pickled opens in every later one. Never write these files again."""

from pathlib import Path

import pytest

import padengine as pe

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def saved():
    return torch.load(Path(__file__).with_name("saved_by_0_3.pt"), weights_only=False)


def test_a_tensor_keeps_its_cells_and_quantisation(saved):
    x = saved["tensor"]
    assert (x.numpy().tolist(), x.dtype) == ([5, 9], "int8")
    assert x.quantization == pe.Quantization(0.5, -7)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pad", [[0, 0, 1, 2, 2, 1], [3, 3, 4, 5, 5, 4]]),
        ("traced", [[0, 0, 1, 2, 2, 1], [3, 3, 4, 5, 5, 4]]),
        ("fill", [[7, 7, 7, 7, 7], [2, 0, 1, 2, 0], [5, 3, 4, 5, 3]]),
        ("converted", [[12, 12, 18, 24, 24]] * 2 + [[21, 21, 27, 33, 33]] * 2),
    ],
)
def test_a_model_gives_what_it_gave(saved, name, expected):
    assert saved[name](torch.arange(6.0).view(1, 1, 2, 3)).tolist() == [[expected]]


def test_a_collate_function_keeps_its_arguments(saved):
    batch, _ = saved["collate"]([torch.ones(1), torch.ones(2)])
    assert batch.tolist() == [[1, 0, 0], [1, 1, 0]]
