"""`tidy`, `keep` and `dispose`."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from padengine._errors import ArgumentTypeError, check_function
from padengine._runtime.contexts import pushed
from padengine._tensors.tensor import Tensor, storage_of, watchers

T = TypeVar("T")


def tidy(fn: Callable[[], T]) -> T:
    """Call `fn`, then dispose each tensor it made, except those it returned or passed to `keep`.

    >>> tidy(lambda: pe.pad([1], 1).pad(1)).shape
    (5,)
    """
    check_function("tidy", "fn", fn)
    made: set[weakref.ref[Tensor]] = set()  # A WeakSet's callbacks would swallow a Ctrl-C.
    result: Any = None
    try:
        with pushed(watchers, lambda x: made.add(weakref.ref(x, made.discard))):
            result = fn()
        return result  # type: ignore[no-any-return]
    finally:
        for x in {ref() for ref in tuple(made)}.difference(tensors_in(result)):
            if x is not None and not x._is_kept:
                x.dispose()
        made.clear()  # Its references point back to it.


def keep(t: Tensor) -> Tensor:
    """Shield `t` from every `tidy`, and return it.

    >>> held = []
    >>> tidy(lambda: held.append(keep(pe.tensor([1]))))
    >>> held[0].is_disposed
    False
    """
    if not isinstance(t, Tensor):
        raise ArgumentTypeError(f"Argument 't' passed to 'keep' must be a Tensor, but got {t!r}")
    storage_of(t)
    t._is_kept = True
    return t


def dispose(nested: object) -> None:
    """Dispose each tensor in any nest of lists, tuples, sets, dicts and dataclasses.

    >>> t = pe.tensor([1])
    >>> dispose({"a": [t]})
    >>> t.is_disposed
    True
    """
    for x in tensors_in(nested):
        x.dispose()


def tensors_in(nested: object) -> Iterator[Tensor]:
    """Each tensor in a nest of containers, which may hold cycles."""
    pending, seen = [nested], {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, Mapping):
            pending.extend(value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            pending.extend(value)
        else:
            fields = getattr(type(value), "__dataclass_fields__", ())
            pending.extend(getattr(value, field, None) for field in fields)
