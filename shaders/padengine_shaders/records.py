"""One definition for the host and the device.

A record is a `NamedTuple` of integers and other records. Its declaration in either language and
its bytes both come from the class. Each record is padded to 16 bytes, and those inside it come
first, as WGSL's uniforms require.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

_ALIGNMENT = 16


def constants(language: str, names: Sequence[str], known: Sequence[str]) -> str:
    """Each of the `known` names, in capitals, as a constant that is its place among `names`.

    >>> constants("wgsl", ["constant", "wrap"], ["wrap"])
    'const WRAP = 1u;\\n'
    """
    form = {"wgsl": "const {} = {}u;\n", "cl": "#define {} {}\n"}[language]
    return "".join(form.format(name.upper(), names.index(name)) for name in known)


def declared(language: str, integer: str, *records: Any) -> str:
    """The structs of `records`, whose integers are of type `integer`: "u32", "uint" or "long"."""
    text = ""
    for record in records:
        fields = [
            (name, integer if kind is int else kind.__name__)
            for name, kind in record.__annotations__.items()
        ]
        count = sum(kind == integer for _, kind in fields)
        spare = -count % (_ALIGNMENT // _size(integer))
        fields += [(f"unused_{number}", integer) for number in range(spare)]
        if language == "wgsl":
            members = ", ".join(f"{name}: {kind}" for name, kind in fields)
            text += f"struct {record.__name__} {{ {members} }}\n"
        else:
            members = " ".join(f"{kind} {name};" for name, kind in fields)
            text += f"typedef struct {{ {members} }} {record.__name__};\n"
    return text


def packed(integer: str, *records: tuple[Any, ...]) -> bytes:
    """The bytes of `records`, end to end."""
    per_line = _ALIGNMENT // _size(integer)
    words = [word for record in records for word in _words(record, per_line)]
    return struct.pack(f"<{len(words)}{'q' if integer == 'long' else 'I'}", *words)


def _words(record: tuple[Any, ...], per_line: int) -> Iterator[int]:
    count = 0
    for value in record:
        if isinstance(value, tuple):
            assert not count, "records come before integers"
            yield from _words(value, per_line)
        else:
            count += 1
            yield value
    yield from [0] * (-count % per_line)


def _size(integer: str) -> int:
    return 8 if integer == "long" else 4
