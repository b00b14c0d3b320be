// Adds one block of a gradient that was cut into several. Each invocation adds one lane's terms to
// its running sum, which has at least 32 bits.

@group(2) @binding(0) var<storage, read_write> wide: array<u32>;

@compute @workgroup_size(GROUP)
fn accumulate(@builtin(global_invocation_id) place: vec3<u32>) {
    let p = uniforms.header;
    if number_of(place) >= p.lanes { return; }
    let at = place_of(number_of(place));
    let inner = at.inner + at.column * p.columns.sum_stride + at.row * p.rows.sum_stride;
    let lane = at.outer.sums + inner;
    let word = select(lane, 2u * lane, LANE == FLOAT64);
    sums[0].x = wide[word];
    if LANE == FLOAT64 { sums[0].y = wide[word + 1u]; }
    add_terms(1u, at);
    wide[word] = sums[0].x;
    if LANE == FLOAT64 { wide[word + 1u] = sums[0].y; }
}
