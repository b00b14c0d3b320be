// The entry point of stack.wgsl for a target that begins or ends within a group. The buffer may end
// there too, so it cannot be bound as groups. No two invocations share a word.

@group(2) @binding(0) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(GROUP)
fn stack(@builtin(global_invocation_id) place: vec3<u32>) {
    let p = uniforms.header;
    let group = number_of(place);
    if group >= p.groups { return; }
    let first = max(group * UNITS, p.lead);
    let stop = min((group + 1u) * UNITS, p.lead + p.units);
    move_to(first - p.lead);
    if stop - first == UNITS {
        let words = next_group();
        for (var n = 0u; n < 4u; n++) { output[4u * (p.first_group + group) + n] = words[n]; }
        return;
    }
    for (var unit = first; unit < stop; unit++) {
        let at = 16u * p.first_group + unit * UNIT;
        let shift = (at & 3u) * 8u;
        let kept = output[at >> 2u] & ~((0xFFFFFFFFu >> (32u - BITS)) << shift);
        output[at >> 2u] = kept | (next_unit() << shift);
    }
}
