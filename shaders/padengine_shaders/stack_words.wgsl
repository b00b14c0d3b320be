// The entry point of stack.wgsl for a target that begins or ends within a group. The buffer may end
// there too, so it cannot be bound as groups. No two invocations share a word.

@group(2) @binding(0) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(GROUP)
fn stack(@builtin(global_invocation_id) place: vec3<u32>) {
    let p = uniforms.header;
    let group = number_of(place);
    let lead = p.destination % 16u / UNIT;
    let first = max(group * UNITS, lead) - lead;
    let stop = min((group + 1u) * UNITS - lead, p.stop_unit);
    if first >= stop { return; }
    move_to(first);
    if stop - first == UNITS {
        let words = next_group();
        for (var n = 0u; n < 4u; n++) { output[4u * (p.destination / 16u + group) + n] = words[n]; }
        return;
    }
    for (var unit = first; unit < stop; unit++) {
        let at = p.destination + unit * UNIT;
        output[at >> 2u] = insertBits(output[at >> 2u], next_unit(), (at & 3u) * 8u, BITS);
    }
}
