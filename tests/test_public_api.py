"""The public names and signatures, as recorded in public_api.txt.

A line may be added, and a signature may gain an optional parameter. Any other change breaks users.
To record additions: python -m tests.test_public_api > tests/public_api.txt
"""

import argparse
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import padengine as pe
from padengine import _cli
from tests.support.helpers import temporary_backend

_PARTS = ("", ".backend", ".numpy", ".numba", ".torch", ".dask", ".graph", ".xarray")
MODULES = [
    *(f"padengine{name}" for name in _PARTS),
    *(f"padengine_{name}" for name in ("reference", "cpu", "opencl", "webgpu", "shaders")),
]


def public_objects():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)
    with pe.use_backend("reference"):
        yield "memory()", type(pe.memory())
        profile = pe.profile(lambda: pe.pad([1], 1).dispose())
    yield "profile()", type(profile)
    yield "profile().kernels[0]", type(profile.kernels[0])


def signature(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def is_private(base, value):
    """Whether what `value` inherits from `base` would otherwise go unrecorded."""
    return base.__module__.startswith("padengine") and not issubclass(value, pe.backend.Backend)


def surface():
    for name, value in public_objects():
        yield name + signature(value)
        if isinstance(value, np.dtype):
            yield f"{name} has the fields {', '.join(value.names)}"
        elif inspect.isclass(value) and issubclass(value, Exception):
            yield f"{name} is a {', '.join(base.__name__ for base in value.__bases__)}"
        elif inspect.isclass(value):
            owners = [value, *(base for base in value.__mro__ if is_private(base, value))]
            members = {name: None for owner in owners for name in inspect.get_annotations(owner)}
            members |= {name: v for owner in owners[::-1] for name, v in vars(owner).items()}
            for member in sorted(name for name in members if not name.startswith("_")):
                yield f"{name}.{member}{signature(members[member])}"
    commands = argparse.ArgumentParser().add_subparsers()
    _cli._add_commands(commands)
    for name, parser in commands.choices.items():
        for action in parser._actions:
            yield f"$ padengine {name} {' '.join(action.option_strings) or action.dest}"


def recorded():
    return Path(__file__).with_name("public_api.txt").read_text().splitlines()


def test_the_surface_is_as_recorded():
    assert list(surface()) == recorded()


def test_the_reference_has_every_module_and_every_top_level_name():
    pages = (Path(__file__).parents[1] / "docs/reference").glob("*.rst")
    listed = re.findall(r"^\.\. auto\w+:: (.+)", "".join(map(Path.read_text, pages)), re.M)
    assert sorted(listed) == sorted([*MODULES, *pe.__all__])


def records_in(value):
    """`value` and all that it holds, as far as they are padengine's own classes."""
    if type(value).__module__.startswith("padengine"):
        yield value
        value = tuple(getattr(value, name) for name in fields_of(value))
    if isinstance(value, tuple):
        for part in value:
            yield from records_in(part)


def fields_of(record):
    return [name for name in getattr(record, "_fields", None) or vars(record) if name[0] != "_"]


def run_every_kernel():
    x = np.ones((2, 2), "f4")
    pe.grad(lambda x: [x.pad(1, "wrap"), x.pad(1, ("wrap", "edge"))])(x)
    pe.numpy.pad_batch([x, x[1:]])
    pe.numpy.pad(x, 1, mean=1)
    pe.numpy.stitch([x, x], [(0, 0), (0, 1)], np.zeros((2, 3), "f4"), weights="mean")
    quantized = pe.tensor([1], "u1", quantization=pe.Quantization(1.0, 0))
    pe.pad(quantized, 1, output_quantization=pe.Quantization(2.0, 0))


def test_all_that_a_kernel_is_given_is_exported_and_recorded():
    given = {}

    def recording(name):
        return lambda backend, attrs, *arrays: given.setdefault(name, attrs)

    host = pe.backend.HostBackend()
    host.kernels = {name: recording(name) for name in pe.get_kernels_for_backend("cpu")}
    with temporary_backend(lambda: host):
        pe.tidy(run_every_kernel)
    assert given.keys() == host.kernels.keys()
    for record in records_in(tuple(given.values())):
        name = type(record).__name__
        assert getattr(pe.backend, name) is type(record)
        owners = [f"padengine.backend.{base.__name__}" for base in type(record).__mro__]
        for field in fields_of(record):
            assert {f"{owner}.{field}" for owner in owners} & set(recorded()), (name, field)


@pytest.mark.parametrize("folder", ["backends", "shaders"])
def test_no_built_in_backend_reads_a_private_field_of_a_call(folder):
    paths = list((Path(__file__).parents[1] / folder).rglob("*.py"))
    assert paths
    for path in paths:
        assert not re.findall(r"\b(?:call|conversion|elements)\._[a-z]\w*", path.read_text()), path


@pytest.mark.parametrize("name", [n for n, value in public_objects() if inspect.isfunction(value)])
def test_each_public_function_has_an_example(name):
    assert ">>>" in dict(public_objects())[name].__doc__


if __name__ == "__main__":
    print("\n".join(surface()))
