"""The leak check and the counts, for the arrays that padengine returns."""

import sys

import numpy as np
import pytest

import padengine as pe
from padengine import numpy as pn

SMALL, LARGE = np.ones((4, 5), "f4"), np.ones((600, 600), "f4")
CALLS = {
    "pad": lambda x: pn.pad(x, 1),
    "a view": lambda x: pn.pad(x, 1)[1:, 0],
    "a statistic": lambda x: pn.pad(x, 1, "mean"),
    "batch": lambda x: pn.pad_batch([x, x[1:]], std=2)[0],
    "shapes": lambda x: pn.pad_batch([x])[1],
    "mask": lambda x: pn.batch_mask([x.shape], x.shape),
    "offsets": lambda x: pn.batch_offsets([x.shape], x.shape),
    "windows": lambda x: pn.windows(x, [[0, 0]], x.shape),
    "tiles": lambda x: pn.map_tiles(np.negative, x, x.shape),
    "a tensor's array": lambda x: pe.pad(x, 1).numpy(),
}


@pytest.mark.parametrize("x", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_kept_array_is_named_with_its_line(backend, call, x):
    with pe.assert_no_leaks(arrays=True):
        call(x)
    with pe.assert_no_leaks():
        kept = [call(x)]
    line = f"array of shape .*{__file__}:{call.__code__.co_firstlineno}$"
    with pytest.raises(pe.LeakError, match=f"^1 still alive:\n  {line}"):  # noqa: SIM117
        with pe.assert_no_leaks(arrays=True):
            kept.append(call(x))


def test_the_callers_own_arrays_and_older_tensors_are_no_leaks(backend):
    out, t = np.empty((6, 7), "f4"), pe.tensor(SMALL)
    with pe.assert_no_leaks(arrays=True):
        assert pn.pad(SMALL, 1, out=out) is out
        t.pad(1).dispose()


def test_held_arrays_are_counted_past_the_pools_limit():
    limit, before = pe.set_pool_limit(2**21), pe.memory().array_bytes
    try:
        held = [pn.pad(LARGE, 1)[0] for _ in range(5)]
        assert 5 * LARGE.nbytes < pe.memory().array_bytes - before < 10 * LARGE.nbytes
        held.clear()
        t = pe.pad(LARGE, 1)
        assert pe.memory().array_bytes == before and t.nbytes
    finally:
        pe.set_pool_limit(limit)


def test_outside_the_check_a_small_call_runs_no_tracking():
    pe.warm_up()
    frames = []
    with pe.use_backend("cpu"):
        pn.pad_batch([SMALL], mean=1)
        sys.setprofile(
            lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name)
        )
        pn.pad_batch([SMALL], mean=1)
        sys.setprofile(None)
    # On the free-threaded build, reading a task's settings is a Python function, `get`.
    assert [name for name in frames if name != "get"] == ["pad_batch", "short_way"]
