"""Picking a device, adopting the user's own, and passing native buffers with no copy."""

import numpy as np
import pytest

import padengine as pe
from helpers import GPU_BACKENDS, assert_same_bytes, require_backend, run_python, temporary_backend

X = np.arange(1, 16, dtype=np.uint8).reshape(3, 5)


@pytest.fixture(params=GPU_BACKENDS)
def gpu(request):
    require_backend(request.param)
    with pe.use_backend(request.param):
        yield type(pe.find_backend(request.param))


def test_a_native_buffer_goes_out_and_in_with_no_copy(gpu):
    native = pe.to_native(pe.tensor(X))
    wrapped = pe.from_native(native, X.shape, X.dtype)
    assert pe.to_native(wrapped) is native
    assert_same_bytes(wrapped.pad(2, "wrap"), np.pad(X, 2, "wrap"))


def test_a_buffer_handed_out_is_never_reused(gpu):
    native = pe.to_native(pe.tensor(X))
    others = [pe.tensor(np.zeros_like(X)) for _ in range(3)]
    pe.dispose(others)
    assert_same_bytes(pe.from_native(native, X.shape, X.dtype), X)


def test_a_buffer_handed_out_is_row_major(gpu):
    native = pe.to_native(pe.tensor(np.asfortranarray(X)))
    assert_same_bytes(pe.from_native(native, X.shape, X.dtype), X)


def test_unfit_buffers_are_refused(gpu):
    native = pe.to_native(pe.tensor(X))
    with pytest.raises(ValueError, match="has 16 bytes; it needs 20"):
        pe.from_native(native, (5,), "f4")
    with pytest.raises(TypeError, match="'buffer'"):
        pe.from_native(X, X.shape, X.dtype)
    with temporary_backend(gpu), pytest.raises(ValueError, match="belongs to another"):
        pe.from_native(native, X.shape, X.dtype)


def test_the_host_has_no_native_buffers():
    with pe.use_backend("cpu"), pytest.raises(pe.BackendError, match="no device buffers"):
        pe.to_native(pe.tensor(X))


def test_a_device_is_picked_by_name(gpu):
    keyword = "device" if pe.get_backend() == "opencl" else "adapter"
    name = pe.find_backend(pe.get_backend()).info.name
    with temporary_backend(lambda: gpu(**{keyword: name[:5].upper()})) as picked:
        assert picked.info.name == name
    with pytest.raises(pe.BackendError, match="is named 'no such card'; there are"):
        gpu(**{keyword: "no such card"})


def test_with_no_drivers_cpu_works_and_the_rest_say_what_to_install(tmp_path):
    names = ("VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES", "OCL_ICD_VENDORS")
    code = """
        import padengine as pe
        from padengine._cli import main
        assert pe.pad([1], 1).tolist() == [0, 1, 0]
        assert pe.available_backends() == ["cpu", "reference"]
        main(["devices"])
    """
    env = dict.fromkeys(names, str(tmp_path / "none")) | {"PADENGINE_BACKEND": ""}
    shown = run_python(code, env=env).stdout
    assert "opencl: unavailable" in shown and "pocl-opencl-icd" in shown
    assert "webgpu: unavailable" in shown and "mesa-vulkan-drivers" in shown
    assert "CPU (hardware)" in shown
