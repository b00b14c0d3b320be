// The pad: neighbouring invocations write neighbouring groups of 16 bytes. See rows.py.

@group(1) @binding(0) var<storage, read> x: array<u32>;
@group(2) @binding(0) var<storage, read_write> output: array<vec4<u32>>;

const FILLED = 0x80000000u;

// The index in the map's list of an output that is not evenly spaced.
fn step_of(map: Map, at: u32) -> u32 {
    return at - map.low - map.spaced + select(0u, map.length.value, at < map.low);
}

fn mapped(map: Map, at: u32) -> u32 {
    let along = at - map.low;
    if along < map.spaced { return map.base + along * map.stride; }
    return table[map.table + step_of(map, at)];
}

fn row_source(row: u32) -> u32 {
    let p = uniforms.header;
    let plane = divide(row, p.rows.length);
    let inner = mapped(p.rows, row - plane * p.rows.length.value);
    if p.has_planes == 0u { return inner + plane * p.batch_stride; }
    let batch = divide(plane, p.planes.length);
    let outer = mapped(p.planes, plane - batch * p.planes.length.value);
    return (batch * p.batch_stride + inner + outer) | ((inner | outer) & FILLED);
}

fn fill_of(group: u32) -> vec4<u32> {
    let cycle = uniforms.header.fill_groups;
    return table_line(group - divide(group, cycle) * cycle.value);
}

fn run_at(at: u32) -> vec4<u32> {
    let word = at >> 2u;
    let low = vec4(x[word], x[word + 1u], x[word + 2u], x[word + 3u]);
    let bits = (at & 3u) * 8u;
    if bits == 0u { return low; }
    return (low >> vec4(bits)) | (vec4(low.yzw, x[word + 4u]) << vec4(32u - bits));
}

// Gathers a group from the listed offsets, a unit of each word at a time. Only `rest` bytes are
// left in the row whose source offset is `here`; later units belong to the row at `next`.
// To avoid a branch, a filled unit loads some word of the source, and drops it.
fn gather(listed: u32, here: u32, next: u32, rest: u32, fill: vec4<u32>) -> vec4<u32> {
    let shift = uniforms.header.unit_shift;
    let mask = 0xFFFFFFFFu >> (32u - (8u << shift));
    var words = fill;
    for (var byte = 0u; byte < 4u; byte += 1u << shift) {
        let places = vec4(0u, 4u, 8u, 12u) + byte;
        let entries = listed + (places >> vec4(shift));
        let offsets = vec4(table[entries.x], table[entries.y], table[entries.z], table[entries.w]);
        let rows = select(vec4(next), vec4(here), places < vec4(rest));
        let at = min(rows + offsets, vec4(uniforms.header.source_end - 1u));
        let read = vec4(x[at.x >> 2u], x[at.y >> 2u], x[at.z >> 2u], x[at.w >> 2u]);
        let units = ((read >> ((at & vec4(3u)) * 8u)) & vec4(mask)) << vec4(8u * byte);
        let merged = (words & vec4(~(mask << (8u * byte)))) | units;
        words = select(merged, words, (rows | offsets) >= vec4(FILLED));
    }
    return words;
}

fn group_of(group: u32) -> vec4<u32> {
    let p = uniforms.header;
    let position = p.lead + 16u * group;
    let row = divide(position, p.columns.length);
    let column = position - row * p.columns.length.value;
    let here = row_source(row);
    let along = column - p.columns.low;
    let is_run = along < p.columns.spaced;
    if is_run && here < FILLED { return run_at(here + p.columns.base + along); }
    let fill = fill_of(group);
    let step = step_of(p.columns, column);
    if is_run || step - p.blank_low < p.blank_count { return fill; }
    let listed = (step - select(p.blank_count, 0u, step < p.blank_low)) >> p.unit_shift;
    let rest = p.columns.length.value - column;
    var next = here;
    if rest < 16u { next = row_source(row + 1u); }
    return gather(p.columns.table + listed, here, next, rest, fill);
}

@compute @workgroup_size(GROUP)
fn rows(@builtin(global_invocation_id) place: vec3<u32>) {
    let group = number_of(place);
    if group >= uniforms.header.groups { return; }
    output[uniforms.header.first_group + group] = group_of(group);
}
