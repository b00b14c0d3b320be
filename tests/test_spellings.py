"""An error for another library's name of a mode or of the fill gives ours."""

import numpy as np
import pytest
import torch

import padengine as pe
import padengine.torch

X = np.ones(4, "f4")
T = torch.ones(1, 4)
TAKE_CONSTANT_VALUE = {
    "pad": lambda **options: pe.pad(X, 1, **options),
    "Tensor.pad": lambda **options: pe.tensor(X).pad(1, **options),
    "window": lambda **options: pe.window(X, [-1], [3], **options),
    "numpy.window": lambda **options: pe.numpy.window(X, [-1], [3], **options),
    "numpy.windows": lambda **options: pe.numpy.windows(X, [[-1]], [3], **options),
    "numpy.fill_halo": lambda **options: pe.numpy.fill_halo(X.copy(), 1, **options),
    "numpy.pad_batch": lambda **options: pe.numpy.pad_batch([X, X[1:]], **options),
}
TAKE_VALUE = {
    "pad": lambda **options: padengine.torch.pad(T, (1, 1), **options),
    "Pad": lambda **options: padengine.torch.Pad((1, 1), **options),
    "collate_fn": lambda **options: padengine.torch.collate_fn([T, T[:, 1:]], **options),
}


def numpy_pad(**options):
    return pe.numpy.pad(X, 1, **options)


@pytest.mark.parametrize("call", [*TAKE_CONSTANT_VALUE.values(), numpy_pad])
@pytest.mark.parametrize(
    ("mode", "hint"),
    [
        ("replicate", "for 'replicate', write 'edge'"),
        ("BORDER_REFLECT", "for 'BORDER_REFLECT', write 'symmetric'"),
        ("mirror", "choose reflect, or symmetric to repeat the edge cell"),
        ("Reflect", "for 'Reflect', write 'reflect'"),
        ({0: ("wrap", "circular")}, "for 'circular', write 'wrap'"),
    ],
)
def test_a_mode_gets_numpys_name(call, mode, hint):
    with pytest.raises(ValueError, match=hint):
        call(mode=mode)


@pytest.mark.parametrize("name", TAKE_VALUE)
@pytest.mark.parametrize(("mode", "own"), [("edge", "replicate"), ("wrap", "circular")])
def test_a_mode_gets_torchs_name_in_its_front_end(name, mode, own):
    with pytest.raises(RuntimeError, match=f"for '{mode}', write '{own}'"):
        TAKE_VALUE[name](mode=mode)


def test_a_computed_mode_names_the_function_that_has_it():
    with pytest.raises(ValueError, match="only padengine.numpy.pad has 'mean'"):
        pe.pad(X, 1, "mean")


@pytest.mark.parametrize("widths", [{-1: 2, -2: 2}, {1, 2}])
def test_torch_takes_no_dict_or_set_of_widths(widths):
    with pytest.raises(TypeError, match="^pad: 'pad' is .* the last dim first$"):
        padengine.torch.pad(T, widths)
    with pytest.raises(TypeError, match="^Pad: 'padding' is "):
        padengine.torch.Pad(widths)


@pytest.mark.parametrize(
    ("shape", "options", "remedy"),
    [
        ((4, 5, 3), {"paddings": 1, "constant_value": (1, 2, 3)}, "give widths for the other axes"),
        ((3, 4, 5), {"paddings": {1: 1, 2: 1}, "mean": (1, 2, 3)}, r"give it shape \(3, 1, 1\)"),
    ],
)
def test_a_misplaced_colour_gets_a_remedy(shape, options, remedy):
    with pytest.raises(ValueError, match=remedy):
        pe.pad(np.ones(shape, "f4"), **options)


@pytest.mark.parametrize("name", TAKE_CONSTANT_VALUE)
@pytest.mark.parametrize("keyword", ["constant_values", "value", "cval"])
def test_a_fill_is_called_constant_value(name, keyword):
    with pytest.raises(TypeError, match=f"for '{keyword}', write 'constant_value'$"):
        TAKE_CONSTANT_VALUE[name](**{keyword: 1})


@pytest.mark.parametrize("name", TAKE_VALUE)
def test_a_fill_is_called_value_in_the_torch_front_end(name):
    with pytest.raises(TypeError, match="for 'constant_values', write 'value'$"):
        TAKE_VALUE[name](constant_values=1)


def test_a_field_of_collate_fn_gets_the_hint():
    with pytest.raises(ValueError, match="for 'padding_value', write 'value'$"):
        padengine.torch.collate_fn([(T,)], fields={0: {"padding_value": 1}})


@pytest.mark.parametrize("mode", ["constant", [("constant", "edge")]])
def test_a_fill_is_called_constant_values_in_the_drop_in(mode):
    with pytest.raises(ValueError, match="for 'constant_value', write 'constant_values'$"):
        numpy_pad(mode=mode, constant_value=1)


def test_any_other_keyword_gets_pythons_own_error():
    with pytest.raises(TypeError, match=r"^pad1d\(\) got an unexpected keyword argument 'colour'$"):
        pe.pad1d(X, (1, 1), colour=1)
