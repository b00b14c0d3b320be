// Any block, a unit for each invocation. See cursor.py. A unit may share its word with others,
// so it is written with atomics. A source in the target's own buffer must be writable too.

@group(1) @binding(0) var<storage, read_write> x: array<u32>;
@group(2) @binding(0) var<storage, read_write> output: array<atomic<u32>>;

fn source_word(at: u32) -> u32 {
    if uniforms.header.is_in_place != 0u { return atomicLoad(&output[at >> 2u]); }
    return x[at >> 2u];
}

fn span_of(first: u32, axis: u32) -> Span { return uniforms.axes[axis].span; }

@compute @workgroup_size(GROUP)
fn regions(@builtin(global_invocation_id) place: vec3<u32>) {
    let p = uniforms.header;
    if p.first_unit + number_of(place) >= p.stop_unit { return; }
    move_to(p.first_unit + number_of(place));
    let value = along_run(c.is_filled, true, p.unit, p.cell);
    let word = c.destination >> 2u;
    if p.unit == 4u {
        atomicStore(&output[word], value);
        return;
    }
    let shift = (c.destination & 3u) * 8u;
    atomicAnd(&output[word], ~(((1u << (8u * p.unit)) - 1u) << shift));
    atomicOr(&output[word], value << shift);
}
