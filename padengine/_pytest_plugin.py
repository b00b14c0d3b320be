"""The pytest plugin, loaded through an entry point."""

from collections.abc import Iterator

import pytest

from padengine import assert_no_leaks


@pytest.fixture
def no_tensor_leaks() -> Iterator[None]:
    """Fail if a tensor or kernel buffer that the test made outlives it."""
    with assert_no_leaks():
        yield
