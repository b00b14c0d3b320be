"""Which device each backend takes, whatever the order in which the drivers list them."""

import itertools
from types import SimpleNamespace

import pytest

from helpers import require_backend

# Best first: the platform, the device, the type that it claims, and its gigabytes.
OPENCL_HARDWARE = [
    ("NVIDIA CUDA", "Tesla V100", "discrete", 32),
    ("AMD Accelerated Parallel Processing", "gfx1032", "discrete", 8),
    ("rusticl", "AMD Radeon RX 6600 (radeonsi, navi23)", "discrete", 9),
    ("Intel(R) OpenCL Graphics", "Intel(R) Iris(R) Xe Graphics", "integrated", 14),
    ("rusticl", "Mesa Intel(R) Iris(R) Xe Graphics", "integrated", 31),
    ("OpenCLOn12", "Tesla V100", "discrete", 48),
    ("clvk", "Tesla V100", "discrete", 47),
    ("rusticl", "zink Vulkan 1.3(Tesla V100 (NVIDIA_PROPRIETARY))", "discrete", 46),
    ("OpenCLOn12", "Intel(R) Iris(R) Xe Graphics", "integrated", 51),
    ("Clover", "AMD Radeon Vega 8 Graphics", "integrated", 50),
]
OPENCL_SOFTWARE = [
    ("Portable Computing Language", "pthread-Xeon", "CPU", 60),
    ("Intel(R) FPGA Emulation Platform", "Intel(R) FPGA Emulation Device", "ACCELERATOR", 66),
    ("OpenCLOn12", "Microsoft Basic Render Driver", "discrete", 65),
    ("clvk", "SwiftShader Device (Subzero)", "integrated", 64),
    ("rusticl", "zink Vulkan 1.3(llvmpipe (LLVM 15.0.7, 256 bits))", "discrete", 63),
    ("rusticl", "llvmpipe (LLVM 15.0.7, 256 bits)", "CPU", 62),
]
# Best first: the API, the driver, the device, and the type that it claims.
WEBGPU_HARDWARE = [
    ("D3D12", "32.0.15.6590", "NVIDIA GeForce RTX 4080", "DiscreteGPU"),
    ("Metal", "", "Apple M3", "IntegratedGPU"),
    ("Vulkan", "Dozen", "Microsoft Direct3D12 (NVIDIA GeForce RTX 4080)", "DiscreteGPU"),
    ("Vulkan", "MoltenVK", "Apple M3", "IntegratedGPU"),
    ("OpenGL", "", "NVIDIA GeForce RTX 4080/PCIe/SSE2", "Unknown"),
    ("OpenGL", "", "D3D12 (Intel(R) UHD Graphics)", "IntegratedGPU"),
]
WEBGPU_SOFTWARE = [
    ("D3D12", "10.0.26100.1301", "Microsoft Basic Render Driver", "IntegratedGPU"),
    ("Vulkan", "llvmpipe", "llvmpipe (LLVM 15.0.6, 256 bits)", "CPU"),
    ("OpenGL", "", "llvmpipe (LLVM 15.0.6, 256 bits)", "CPU"),
]


def assert_best_first(devices, choose):
    for better, worse in itertools.combinations(devices, 2):
        assert choose([better, worse]) is better
        assert choose([worse, better]) is better


@pytest.fixture(autouse=True)
def _with_no_device_named(monkeypatch):
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.delenv("WGPUPY_WGPU_ADAPTER_NAME", raising=False)


def test_opencl_takes_a_gpu_and_a_driver_that_is_no_layer(monkeypatch):
    require_backend("opencl")
    from pyopencl import device_type

    from padengine_opencl import _devices

    def choose(found):
        monkeypatch.setattr(_devices, "_all_devices", lambda: found)
        return _devices.choose_device(None)

    devices = [
        SimpleNamespace(
            platform=SimpleNamespace(name=platform),
            name=name,
            type=getattr(device_type, kind, device_type.GPU),
            host_unified_memory=kind != "discrete",
            global_mem_size=gigabytes << 30,
        )
        for platform, name, kind, gigabytes in OPENCL_HARDWARE + OPENCL_SOFTWARE
    ]
    assert_best_first(devices, choose)
    assert list(filter(_devices.is_hardware, devices)) == devices[: len(OPENCL_HARDWARE)]


def test_webgpu_takes_a_gpu_and_a_driver_that_is_no_layer(monkeypatch):
    require_backend("webgpu")
    from padengine_webgpu import _adapters

    def choose(found):
        monkeypatch.setattr("wgpu.gpu.enumerate_adapters_sync", lambda: found)
        return _adapters.choose_adapter(None)

    keys = ("backend_type", "vendor", "device", "adapter_type")
    adapters = [
        SimpleNamespace(info=dict(zip(keys, row, strict=True)), summary=row[2])
        for row in WEBGPU_HARDWARE + WEBGPU_SOFTWARE
    ]
    assert_best_first(adapters, choose)
    assert list(filter(_adapters.is_hardware, adapters)) == adapters[: len(WEBGPU_HARDWARE)]
