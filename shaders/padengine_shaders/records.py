"""Structs that are defined once, for both the host and the device.

A record is a `NamedTuple` of integers and other records. Its declaration in either language and
its bytes both come from the class. Each record is padded to whole lines of 16 bytes, and its nested
records come before its integers, as WGSL's uniforms require.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

LINE = 16


class Divisor(NamedTuple):
    """Divides a number below 2^31 by a multiplication and a shift."""

    value: int
    factor: int
    shift: int


def divisor(value: int) -> Divisor:
    """The `Divisor` of a positive number below 2^31."""
    shift = (value - 1).bit_length()
    return Divisor(value, -(-(2 ** (31 + shift)) // value), shift)


def declared(language: str, integer: str, *records: Any) -> str:
    """The structs of `records`, whose integers are of type `integer`: "u32", "uint" or "long"."""
    text = ""
    for record in records:
        fields = _fields(record, LINE // _size(integer))
        typed = [(name, integer if kind is int else kind.__name__) for name, kind in fields]
        if language == "wgsl":
            members = ", ".join(f"{name}: {kind}" for name, kind in typed)
            text += f"struct {record.__name__} {{ {members} }}\n"
        else:
            members = " ".join(f"{kind} {name};" for name, kind in typed)
            text += f"typedef struct {{ {members} }} {record.__name__};\n"
    return text


def as_parameters(record: Any) -> str:
    """OpenCL macros that take a record as scalar arguments, which cost a kernel no loads."""
    paths, name = list(_paths(record)), record.__name__.upper()
    parameters = ", ".join(f"uint {path.replace('.', '_')}" for path in paths)
    members = ", ".join(f".{path} = {path.replace('.', '_')}" for path in paths)
    return f"#define {name}_PARAMETERS {parameters}\n#define {name}_ARGUMENTS {{ {members} }}\n"


def line_reader(record: Any) -> str:
    """The WGSL function `Record_at(n)`, which reads record `n` of those in `uniforms.lines`."""
    words = 0

    def value(kind: Any) -> str:
        nonlocal words
        if kind is not int:
            return f"{kind.__name__}({', '.join(value(k) for _, k in _fields(kind, LINE // 4))})"
        words += 1
        return f"uniforms.lines[first + {(words - 1) // 4}u][{(words - 1) % 4}]"

    body, name = value(record), record.__name__
    return f"fn {name}_at(n: u32) -> {name} {{ let first = n * {words // 4}u; return {body}; }}\n"


def integers(record: tuple[Any, ...]) -> list[int]:
    """The integers of `record`, flattened: the kernel arguments that `as_parameters` declares."""
    return [
        n for value in record for n in (integers(value) if isinstance(value, tuple) else [value])
    ]


def packed(integer: str, *records: tuple[Any, ...]) -> bytes:
    """The bytes of `records`, end to end."""
    words: list[int] = []
    for record in records:
        _append(words, record, LINE // _size(integer))
    return struct.pack(f"<{len(words)}{'q' if integer == 'long' else 'I'}", *words)


def _append(words: list[int], record: tuple[Any, ...], per_line: int) -> None:
    for value in record:
        if isinstance(value, tuple):
            assert not len(words) % per_line, "records come before integers"
            _append(words, value, per_line)
        else:
            words.append(value)
    words += [0] * (-len(words) % per_line)


def _fields(record: Any, per_line: int) -> list[tuple[str, Any]]:
    fields = list(record.__annotations__.items())
    spare = -sum(kind is int for _, kind in fields) % per_line
    return fields + [(f"unused_{number}", int) for number in range(spare)]


def _paths(record: Any) -> Iterator[str]:
    for name, kind in record.__annotations__.items():
        yield from [name] if kind is int else (f"{name}.{inner}" for inner in _paths(kind))


def _size(integer: str) -> int:
    return 8 if integer == "long" else 4
