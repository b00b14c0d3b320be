"""The pytest plugin, loaded through an entry point."""

from collections.abc import Iterator
from typing import Any

import pytest

from padengine import LeakError, assert_no_leaks

_HAS_RAISED = pytest.StashKey[bool]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: "pytest.CallInfo[Any]") -> None:
    """Note a test that failed or was skipped: its traceback keeps its tensors alive."""
    item.stash[_HAS_RAISED] = call.excinfo is not None


@pytest.fixture
def no_tensor_leaks(request: pytest.FixtureRequest) -> Iterator[None]:
    """Fail if a tensor or kernel buffer that a passing test made outlives it."""
    try:
        with assert_no_leaks():
            yield
    except LeakError:
        if not request.node.stash.get(_HAS_RAISED, False):
            raise
