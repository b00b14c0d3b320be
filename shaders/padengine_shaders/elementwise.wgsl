// The kernels that need no index map. Each invocation writes one word, or one float64.

@group(1) @binding(0) var<storage, read> a: array<u32>;
@group(2) @binding(0) var<storage, read_write> output: array<u32>;
@group(3) @binding(0) var<storage, read> b: array<u32>;

fn sum32(p: u32, q: u32) -> u32 { return plus32(plus32(0u, p), q); }

@compute @workgroup_size(GROUP)
fn add(@builtin(global_invocation_id) place: vec3<u32>) {
    let i = number_of(place);
    if i * max(4u / LANE_BYTES, 1u) >= uniforms.header.lanes { return; }
    if LANE == FLOAT64 {
        let first = plus64(vec2(0u), vec2(a[2u * i], a[2u * i + 1u]));
        let sum = plus64(first, vec2(b[2u * i], b[2u * i + 1u]));
        output[2u * i] = sum.x;
        output[2u * i + 1u] = sum.y;
    } else if LANE == FLOAT32 {
        output[i] = sum32(a[i], b[i]);
    } else {
        let low = narrow(sum32(widen(a[i] & 0xFFFFu), widen(b[i] & 0xFFFFu)));
        output[i] = low | (narrow(sum32(widen(a[i] >> 16u), widen(b[i] >> 16u))) << 16u);
    }
}

// `a` holds float32 sums, two for each word of 16-bit floats.
@compute @workgroup_size(GROUP)
fn round_sums(@builtin(global_invocation_id) place: vec3<u32>) {
    let i = number_of(place);
    if 2u * i >= uniforms.header.lanes { return; }
    output[i] = narrow(a[2u * i]) | (narrow(a[2u * i + 1u]) << 16u);
}
