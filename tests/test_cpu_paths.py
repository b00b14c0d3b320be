"""Each fast path of `cpu`, forced onto small arrays."""

import pytest

import padengine as pe
import properties
from helpers import forget_plans, run_python
from padengine_cpu._tuning import Tuning

RUNS = {"longest_tiled_row": 0, "longest_listed_row": 0}
TILES = {"smallest_tiled_output": 0, "longest_tiled_row": 2048, "fewest_listed_blocks": 1}
STREAMED = {"streamed_traffic": 0, "streamed_batch": 100}
THREADED = {"bytes_per_thread": 1}
PATHS = {
    "runs": RUNS,
    "split items": {**RUNS, "largest_item": 4},
    "tiles": TILES,
    "tiny tiles": {**TILES, "largest_tile": 40, "largest_listed_block": 200},
    "streamed runs": {**RUNS, **STREAMED, **THREADED},
    "streamed tiles": {**TILES, **STREAMED},
    "threaded tiles": {**TILES, **THREADED},
}


@pytest.fixture(params=PATHS)
def path(request, monkeypatch):
    for name, value in PATHS[request.param].items():
        monkeypatch.setattr(Tuning, name, value)
    forget_plans()
    with pe.use_backend("cpu"):
        yield
    forget_plans()


@pytest.mark.parametrize("prop", properties.ALL)
def test_forced_path(path, prop):
    properties.check(prop)


@pytest.mark.slow
def test_vector_code_is_right_on_a_generic_cpu():
    code = """
        import conftest, properties, test_cpu_paths as paths
        for name, value in {**paths.TILES, **paths.STREAMED}.items():
            setattr(paths.Tuning, name, value)
        for prop in properties.ALL:
            properties.check(prop)
    """
    run_python(code, env={"NUMBA_CPU_NAME": "generic", "PADENGINE_BACKEND": "cpu"}, timeout=280)
