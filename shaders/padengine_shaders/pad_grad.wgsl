// The gradient: each invocation sums, in memory order, the lanes of dy that read one lane of dx.
// Here the plan counts lanes, and its strides are those of dy. A pass adds only the terms inside
// its input binding. 16-bit types write float32 sums, which a later pass rounds.

@group(0) @binding(1) var<storage, read> dy: array<u32>;
@group(0) @binding(2) var<storage, read_write> sums: array<u32>;

fn term_at(lane: u32) -> vec2<u32> {
    if LANE == FLOAT64 { return vec2(dy[2u * lane], dy[2u * lane + 1u]); }
    if LANE == FLOAT32 { return vec2(dy[lane], 0u); }
    return vec2(widen((dy[lane / 2u] >> (lane % 2u * 16u)) & 0xFFFFu), 0u);
}

@compute @workgroup_size(GROUP)
fn main(invocation: Invocation) {
    let lane = number_of(invocation);
    if lane >= uniforms.part.extent { return; }
    let word = select(lane, 2u * lane, LANE == FLOAT64);
    var sum = vec2(0u);
    if uniforms.part.continues != 0u {
        sum.x = sums[word];
        if LANE == FLOAT64 { sum.y = sums[word + 1u]; }
    }
    var terms = 1u;
    for (var term = 0u; term < terms; term++) {
        var rest = uniforms.part.begin + lane;
        var digits = term;
        var at = uniforms.plan.offset - uniforms.part.input_begin;
        terms = 1u;
        for (var a = 0u; a < uniforms.plan.rank; a++) {
            let axis = uniforms.axes[a];
            let found = readers(axis, rest % axis.size);
            let digit = digits % max(found.count, 1u);
            let reader = select(found.first, found.second, digit % 2u == 1u) + digit / 2u * found.step;
            at += reader * axis.stride;
            digits /= max(found.count, 1u);
            terms *= found.count;
            rest /= axis.size;
        }
        if terms > 0u && at < uniforms.part.input_extent { sum = plus(sum, term_at(at)); }
    }
    sums[word] = sum.x;
    if LANE == FLOAT64 { sums[word + 1u] = sum.y; }
}
