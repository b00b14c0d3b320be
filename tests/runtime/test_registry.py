"""Choosing, adding and removing backends and kernels."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import padengine as pe
from helpers import run_python
from padengine_reference import ReferenceBackend


@pytest.fixture
def register():
    """Register the backend "mine" for one test."""
    default = pe.get_backend()
    yield lambda factory: pe.register_backend("mine", factory)
    pe.set_backend(default)
    pe.remove_backend("mine")


def test_a_factory_runs_once_on_first_use(register):
    made = []
    register(lambda: made.append(ReferenceBackend()) or made[-1])
    assert not made
    pe.set_backend("mine")
    assert pe.pad([1], 1).backend == "mine"
    assert made == [pe.find_backend("mine")]
    with pytest.raises(pe.ArgumentError, match="'mine' is taken"):
        register(ReferenceBackend)


@pytest.mark.parametrize(
    ("factory", "cause"), [(lambda: 1 / 0, "division by zero"), (object, "is not a Backend")]
)
def test_a_failed_start_gives_the_cause_and_keeps_the_old_backend(register, factory, cause):
    register(factory)
    old = pe.get_backend()
    with pytest.raises(pe.BackendError, match=f"'mine' cannot start.*{cause}"):
        pe.set_backend("mine")
    with pytest.raises(pe.BackendError, match=cause), pe.use_backend("mine"):
        pass
    assert pe.get_backend() == old and pe.find_backend("mine") is None


@pytest.mark.parametrize("function", [pe.set_backend, pe.remove_backend])
def test_an_unknown_name_lists_the_choices(function):
    with pytest.raises(pe.BackendError, match="no backend 'cuda'.*cpu, opencl, webgpu, reference"):
        function("cuda")


def test_use_backend_nests_and_is_local_to_the_thread(register):
    register(ReferenceBackend)
    default = pe.get_backend()
    with pe.use_backend("mine"), ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyError), pe.use_backend("reference"):
            raise KeyError
        assert (pe.get_backend(), pool.submit(pe.get_backend).result()) == ("mine", default)
    assert pe.get_backend() == default


def test_use_backend_is_local_to_the_task(register):
    register(ReferenceBackend)

    async def work(name):
        with pe.use_backend(name):
            await asyncio.sleep(0)
            return pe.pad([1], 1).backend

    async def both():
        return await asyncio.gather(work("mine"), work("reference"))

    assert asyncio.run(both()) == ["mine", "reference"]


def test_a_removed_backends_tensors_move_on(backend):
    pe.register_backend("mine", ReferenceBackend)
    with pe.use_backend("mine"):
        t = pe.tensor([1])
    pe.remove_backend("mine")
    assert t.pad(1).tolist() == [0, 1, 0] and t.backend == backend
    assert pe.get_kernels_for_backend("mine") == {}


def test_each_backend_has_its_own_kernels(backend):
    kernels = pe.get_kernels_for_backend(backend)
    assert kernels.keys() - {"StitchBlend"} == {"Add", "Pad", "PadGrad"}
    assert pe.get_kernel("Pad", backend) is kernels["Pad"]
    assert (kernels["Pad"] is pe.get_kernel("Pad", "reference")) == (backend == "reference")


def test_a_missing_kernel_is_an_error_and_never_a_fallback(backend):
    x, kernel = pe.tensor([1]), pe.get_kernel("Pad", backend)
    calls = (lambda: x.pad(1), lambda: pe.pad([1], 1), lambda: pe.numpy.pad([1], 1))
    for call in calls:
        call()
    pe.unregister_kernel("Pad", backend)
    try:
        for call in calls:
            with pytest.raises(pe.BackendError, match=f"'{backend}' has no kernel 'Pad'"):
                call()
    finally:
        pe.register_kernel("Pad", backend, kernel)


def test_kernels_can_be_copied_to_a_bare_backend(register):
    register(pe.backend.HostBackend)
    assert pe.get_kernel("Pad", "mine") is None
    pe.copy_registered_kernels("reference", "mine")
    with pe.use_backend("mine"):
        assert pe.pad([1, 2], 1, "wrap").tolist() == [2, 1, 2, 1]


def test_a_kernel_registered_before_the_start_wins(register):
    register(ReferenceBackend)
    pe.register_kernel("Pad", "mine", lambda backend, plan, x, out: out.fill(7))
    with pe.use_backend("mine"):
        assert pe.pad([1], 1).tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pe.register_backend("other", "text"), "'factory'"),
        (lambda: pe.register_kernel("Pad", "reference", None), "'kernel'"),
        (lambda: pe.register_gradient("Pad", None), "'gradient'"),
        (lambda: pe.unregister_kernel("Conv", "reference"), "no kernel 'Conv'"),
        (lambda: pe.copy_registered_kernels("cuda", "reference"), "no kernels"),
    ],
)
def test_bad_registrations(call, message):
    with pytest.raises(pe.PadEngineError, match=message):
        call()


def test_the_default_is_cpu_and_imports_are_lazy():
    run_python(
        """
        import sys
        import padengine as pe
        assert not {"numba", "pyopencl", "wgpu", "torch", "dask"} & sys.modules.keys()
        assert pe.pad([1], 1).backend == "cpu"
        assert not {"pyopencl", "wgpu"} & sys.modules.keys()
        """,
        env={"PADENGINE_BACKEND": ""},
    )


def test_the_default_is_the_highest_priority_that_starts():
    run_python(
        """
        import padengine as pe
        from padengine_reference import ReferenceBackend
        for name in ("opencl", "webgpu", "cpu"):
            pe.remove_backend(name)
        pe.register_backend("broken", lambda: 1 / 0, 20)
        pe.register_backend("mine", ReferenceBackend, 10)
        assert pe.get_backend() == "mine"
        assert pe.available_backends() == ["mine", "reference"]
        pe.remove_backend("mine")
        assert pe.get_backend() == "reference"
        """,
        env={"PADENGINE_BACKEND": ""},
    )


def test_a_bad_environment_variable_is_named_and_nothing_falls_back():
    run_python(
        """
        import padengine as pe, pytest
        with pytest.raises(pe.BackendError, match="PADENGINE_BACKEND is 'cuda'.*choose from"):
            pe.pad([1], 1)
        pe.set_backend("reference")
        assert pe.pad([1], 1).backend == "reference"
        """,
        env={"PADENGINE_BACKEND": "cuda"},
    )


def test_the_environment_variable_finds_an_entry_point(tmp_path):
    (tmp_path / "plugin.py").write_text("from padengine_reference import ReferenceBackend as Mine")
    info = tmp_path / "plugin-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[padengine.backends]\nmine = plugin:Mine\nbroken = absent:Backend\n"
    )
    run_python(
        """
        import sys
        import padengine as pe
        assert "plugin" not in sys.modules
        assert pe.pad([1], 1).backend == "mine"
        assert pe.find_backend("broken") is None
        """,
        env={"PYTHONPATH": str(tmp_path), "PADENGINE_BACKEND": "mine"},
    )
