"""Structs that are defined once, for both the host and the device.

A record is a `NamedTuple` of integers and other records. Its declaration in either language and
its bytes both come from the class. Each record is padded to whole lines of four integers, and its
nested records must come before its integers, as WGSL's uniforms require.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

LINE = 16  # bytes


class Divisor(NamedTuple):
    """Divides a number below 2^31 by a multiplication and a shift."""

    value: int
    factor: int
    shift: int


def divisor(value: int) -> Divisor:
    """The `Divisor` of a positive number below 2^31."""
    shift = (value - 1).bit_length()
    return Divisor(value, -(-(2 ** (31 + shift)) // value), shift)


def in_wgsl(*records: Any) -> str:
    """The WGSL structs of `records`, and of the records in them."""
    text = ""
    for record in dict.fromkeys(_with_parts(records)):
        members = ", ".join(f"{name}: {kind}" for name, kind in _members(record, "u32"))
        text += f"struct {record.__name__} {{ {members} }}\n"
    return text


def in_opencl(*records: Any, integer: str = "uint") -> str:
    """The OpenCL structs of `records`, and of the records in them."""
    text = ""
    for record in dict.fromkeys(_with_parts(records)):
        members = " ".join(f"{kind} {name};" for name, kind in _members(record, integer))
        text += f"typedef struct {{ {members} }} {record.__name__};\n"
    return text


def as_parameters(record: Any) -> str:
    """OpenCL macros that take a record as scalar arguments, which cost a kernel no loads."""
    paths, name = list(_paths(record)), record.__name__.upper()
    parameters = ", ".join(f"uint {path.replace('.', '_')}" for path in paths)
    members = ", ".join(f".{path} = {path.replace('.', '_')}" for path in paths)
    return f"#define {name}_PARAMETERS {parameters}\n#define {name}_ARGUMENTS {{ {members} }}\n"


def integers(record: tuple[Any, ...], multiple: int = 1) -> list[int]:
    """The integers of `record`, flattened. Zeros pad each record to a `multiple` of integers."""
    found: list[int] = []
    for value in record:
        found += integers(value, multiple) if isinstance(value, tuple) else [value]
    return found + [0] * (-len(found) % multiple)


def packed(*records: tuple[Any, ...], code: str = "I") -> bytes:
    """The bytes of `records`, end to end."""
    words = integers(records, multiple=4)
    return struct.pack(f"<{len(words)}{code}", *words)


def _with_parts(kinds: Iterable[Any]) -> Iterator[Any]:
    """Each record type among `kinds`, after the record types that it holds."""
    for kind in kinds:
        if kind is not int:
            yield from (*_with_parts(kind.__annotations__.values()), kind)


def _members(record: Any, integer: str) -> list[tuple[str, str]]:
    """The name and the type of each member, those that pad it included."""
    fields = record.__annotations__.items()
    members = [(name, integer if kind is int else kind.__name__) for name, kind in fields]
    spare = -sum(kind is int for _, kind in fields) % 4
    return members + [(f"unused_{number}", integer) for number in range(spare)]


def _paths(record: Any) -> Iterator[str]:
    for name, kind in record.__annotations__.items():
        yield from [name] if kind is int else (f"{name}.{inner}" for inner in _paths(kind))
