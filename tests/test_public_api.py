"""The public names and signatures, as recorded in public_api.txt.

A line may be added, and a signature may gain an optional parameter. Any other change breaks users.
To record additions: python -m tests.test_public_api > tests/public_api.txt
"""

import argparse
import importlib
import inspect
from pathlib import Path

import pytest

import padengine as pe
from padengine import _cli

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
        if inspect.isclass(value) and issubclass(value, Exception):
            yield f"{name} is a {', '.join(base.__name__ for base in value.__bases__)}"
        elif inspect.isclass(value):
            owners = [value, *(base for base in value.__mro__ if is_private(base, value))]
            members = {name: None for owner in owners for name in inspect.get_annotations(owner)}
            members |= {name: v for owner in owners[::-1] for name, v in vars(owner).items()}
            for member in sorted(name for name in members if not name.startswith("_")):
                yield f"{name}.{member}{signature(members[member])}"
    commands = argparse.ArgumentParser().add_subparsers()
    for command in _cli._COMMANDS:
        command.add_parser(commands)
    for name, parser in commands.choices.items():
        for action in parser._actions:
            yield f"$ padengine {name} {' '.join(action.option_strings) or action.dest}"


def test_the_surface_is_as_recorded():
    assert list(surface()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


@pytest.mark.parametrize("name", [n for n, value in public_objects() if inspect.isfunction(value)])
def test_each_public_function_has_an_example(name):
    assert ">>>" in dict(public_objects())[name].__doc__


if __name__ == "__main__":
    print("\n".join(surface()))
