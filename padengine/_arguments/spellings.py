"""Refusing unknown names. If another library has one for a mode or a fill, errors give ours."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NoReturn

from padengine._errors import ArgumentError, ArgumentTypeError

# Only names that mean the same in every library that has them.
OTHER_MODE_NAMES = {
    **dict.fromkeys(("zero", "zeros"), "constant"),
    **dict.fromkeys(("replicate", "replication", "nearest", "clamp"), "edge"),
    **dict.fromkeys(("circular", "periodic"), "wrap"),
    **dict.fromkeys(("reflect101", "reflect_101"), "reflect"),
}
MIRROR_ADVICE = "libraries differ on 'mirror'; choose reflect, or symmetric to repeat the edge cell"
# OpenCV's and SciPy's. Their plain `reflect` is our `symmetric`.
_PREFIXED = {
    "border_constant": "constant",
    "border_replicate": "edge",
    "border_wrap": "wrap",
    "border_reflect": "symmetric",
    "border_reflect_101": "reflect",
    "grid-constant": "constant",
    "grid-mirror": "symmetric",
    "grid-wrap": "wrap",
}
_MEANINGS = OTHER_MODE_NAMES | _PREFIXED
COMPUTED_MODES = ("linear_ramp", "maximum", "minimum", "mean", "median")
_FILL_KEYWORDS = (
    *("constant_value", "constant_values", "value"),
    *("cval", "fill", "fill_value", "pad_value", "padding_value"),
)


def mode_hint(given: object, allowed: Iterable[str]) -> str:
    """The end of a message: the `allowed` name for a mode that is `given` by another, if any.

    >>> mode_hint(("wrap", "replicate"), ["edge", "wrap"])
    "; for 'replicate', write 'edge'"
    """
    own = {_meaning(name): name for name in allowed}
    for name in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(name, str):
            continue
        if (ours := own.get(_meaning(name), name)) != name:
            return f"; for {name!r}, write {ours!r}"
        if name.lower() == "mirror":
            return f"; {MIRROR_ADVICE}"
        if name in COMPUTED_MODES:
            return f"; only padengine.numpy.pad has {name!r}, and on all sides at once"
    return ""


def _meaning(name: str) -> str:
    return _MEANINGS.get(name.lower(), name.lower())


def check_choice(op: str, name: str, value: object, allowed: Collection[str]) -> None:
    """Refuse a `value` that is not one of the `allowed` names."""
    if not isinstance(value, str) or value not in allowed:
        names = ", ".join(allowed) + (mode_hint(value, allowed) if name == "mode" else "")
        raise ArgumentError(f"{op}: '{name}' is {value!r}; it must be one of {names}")


def keyword_hint(given: Iterable[Any], fill: str) -> str:
    """The end of a message: our keyword for one that is `given`. Ours for the fill is `fill`."""
    own = dict.fromkeys(_FILL_KEYWORDS, fill) | {"padding_mode": "mode", "pad_mode": "mode"}
    for name in given:
        if own.get(name, name) != name:
            return f"; for {name!r}, write {own[name]!r}"
    return ""


def refuse_keywords(
    op: str, unknown: Mapping[str, object], fill: str = "constant_value"
) -> NoReturn:
    """Raise Python's own error for the keywords that a function does not take, with a hint.

    Functions collect them as `**unknown: Never`, which a type checker refuses too. A decorator
    would add a Python frame to each small call.
    """
    name, hint = next(iter(unknown)), keyword_hint(unknown, fill)
    raise ArgumentTypeError(f"{op}() got an unexpected keyword argument {name!r}{hint}")
