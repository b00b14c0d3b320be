// What all the shaders share. The host declares the records, `Uniforms` and `GROUP`.
// All maths is unsigned, because drivers disagree on the remainder of a negative number.

@group(0) @binding(0) var<uniform> uniforms: Uniforms;
@group(0) @binding(1) var<storage, read> table: array<u32>;

// A dispatch is a grid of two dimensions, since one may be too short. Its width is a uniform:
// outside an entry point, Direct3D 12 gets no true `num_workgroups`.
fn number_of(place: vec3<u32>) -> u32 { return place.y * uniforms.width.x + place.x; }

fn table_line(number: u32) -> vec4<u32> {
    let at = 4u * number;
    return vec4(table[at], table[at + 1u], table[at + 2u], table[at + 3u]);
}

fn divide(number: u32, by: Divisor) -> u32 {
    let a = vec2((number << 1u) & 0xFFFFu, number >> 15u);
    let b = vec2(by.factor & 0xFFFFu, by.factor >> 16u);
    let low = a.y * b.x + ((a.x * b.x) >> 16u);
    let middle = a.x * b.y + (low & 0xFFFFu);
    return (a.y * b.y + (low >> 16u) + (middle >> 16u)) >> by.shift;
}
