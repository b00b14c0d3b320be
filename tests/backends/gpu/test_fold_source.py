"""`fold_source` in a user's own kernel gives what `backend.fold` gives."""

import numpy as np
import pytest

import padengine as pe
from helpers import MODES, require_backend
from padengine.backend import fold
from padengine_shaders import fold_source

OPENCL = (
    fold_source("opencl")
    + """
kernel void folds(global const long *cases, global long *out) {
    const int modes[] = {PADENGINE_CONSTANT, PADENGINE_REFLECT, PADENGINE_SYMMETRIC,
                         PADENGINE_EDGE, PADENGINE_WRAP};
    size_t i = get_global_id(0);
    out[i] = padengine_fold(cases[3 * i], cases[3 * i + 1], modes[cases[3 * i + 2]]);
}"""
)
WGSL = (
    fold_source("wgsl")
    + """
@group(0) @binding(0) var<storage, read> cases: array<i32>;
@group(0) @binding(1) var<storage, read_write> out: array<i32>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var modes = array<i32, 5>(PADENGINE_CONSTANT, PADENGINE_REFLECT, PADENGINE_SYMMETRIC,
                              PADENGINE_EDGE, PADENGINE_WRAP);
    out[id.x] = padengine_fold(cases[3 * id.x], cases[3 * id.x + 1], modes[cases[3 * id.x + 2]]);
}"""
)


def cases_and_answers(dtype, largest_size):
    limits = np.iinfo(dtype)
    positions = [
        *range(-45, 45),
        limits.min,
        limits.min + 1,
        -largest_size,
        largest_size,
        limits.max,
    ]
    sizes = [*range(20), largest_size // 2 + 1, largest_size]
    cases = [(at, size, mode) for size in sizes for mode in range(len(MODES)) for at in positions]
    answers = [fold(positions, size, mode) for size in sizes for mode in MODES]
    return np.array(cases, dtype), np.concatenate(answers).tolist()


def test_opencl():
    require_backend("opencl")
    import pyopencl as cl
    from pyopencl import array

    queue, (cases, want) = pe.find_backend("opencl").queue, cases_and_answers("i8", 2**60)
    out, given = array.empty(queue, len(cases), np.int64), array.to_device(queue, cases)
    cl.Program(queue.context, OPENCL).build().folds(queue, out.shape, None, given.data, out.data)
    assert out.get().tolist() == want


def test_wgsl():
    require_backend("webgpu")
    from wgpu.utils.compute import compute_with_buffers

    cases, want = cases_and_answers("i4", 2**31 - 1)
    assert (
        compute_with_buffers({0: cases}, {1: (len(cases), "i")}, WGSL, n=len(cases))[1].tolist()
        == want
    )


def test_an_unknown_language():
    with pytest.raises(pe.ArgumentError, match="'language' is 'cuda'; it must be wgsl or opencl"):
        fold_source("cuda")
