// The gradient in one pass: an invocation for each 16 bytes of dx.

@group(2) @binding(0) var<storage, read_write> dx: array<vec4<u32>>;

// A group of lanes of dy that may begin in the middle of a word.
fn run_at(lane: u32) -> vec4<u32> {
    let word = lane * LANE_BYTES / 4u;
    let low = vec4(dy[word], dy[word + 1u], dy[word + 2u], dy[word + 3u]);
    if LANE_BYTES != 2u || (lane & 1u) == 0u { return low; }
    return (low >> vec4(16u)) | (vec4(low.yzw, dy[word + 4u]) << vec4(16u));
}

// `group` with its lanes moved down by one, and `sum` as the last.
fn shifted_in(group: vec4<u32>, sum: vec2<u32>) -> vec4<u32> {
    if LANE == FLOAT64 { return vec4(group.zw, sum); }
    if LANE == FLOAT32 { return vec4(group.yzw, sum.x); }
    return (group >> vec4(16u)) | (vec4(group.yzw, narrow(sum.x)) << vec4(16u));
}

@compute @workgroup_size(GROUP)
fn sum_groups(@builtin(global_invocation_id) place: vec3<u32>) {
    let p = uniforms.header;
    let lane = number_of(place) * LANES;
    if lane >= p.lanes { return; }
    let at = place_of(lane);
    let along = (at.column - p.columns.sole_low) * p.item.value + at.inner;
    var group = vec4(0u);
    let is_run = is_sole(p.columns, at.column)
        && along + LANES <= p.columns.sole_count * p.item.value;
    if is_run && is_read_once(at) {
        group = canonical(run_at(only_term(at)));
    } else {
        let count = select(1u, LANES, is_run || at.inner + LANES <= p.item.value);
        for (var done = 0u; done < LANES; done += count) {
            add_terms(count, place_of(min(lane + done, p.lanes - 1u)));
            for (var k = 0u; k < count; k++) {
                group = shifted_in(group, sums[k]);
                sums[k] = vec2(0u);
            }
        }
    }
    dx[number_of(place)] = group;
}
