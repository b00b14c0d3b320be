// The entry point of stack.wgsl for a target of whole groups.

@group(2) @binding(0) var<storage, read_write> output: array<vec4<u32>>;

@compute @workgroup_size(GROUP)
fn groups(@builtin(global_invocation_id) place: vec3<u32>) {
    let group = number_of(place);
    if group * UNITS >= uniforms.header.stop_unit { return; }
    move_to(group * UNITS);
    output[uniforms.header.destination / 16u + group] = next_group();
}
