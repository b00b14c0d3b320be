// Any block, a unit for each invocation. See regions.py. A unit may share its word with others,
// so it is written with atomics. A source in the target's own buffer must be writable too.

@group(1) @binding(0) var<storage, read_write> x: array<u32>;
@group(2) @binding(0) var<storage, read_write> output: array<atomic<u32>>;

// How far from its own end of the source lies the cell that a border repeats at `distance`.
fn depth_of(border: Border, distance: u32, size: u32) -> u32 {
    if border.mode == EDGE { return 0u; }
    let turns = divide(distance, border.stretch);
    let rest = distance - turns * border.stretch.value + u32(border.mode == REFLECT);
    return select(rest, size - 1u - rest, border.mode == WRAP || (turns & 1u) == 1u);
}

fn write_unit(at: u32, word: u32, origin: u32) {
    let unit = uniforms.header.unit;
    if unit == 4u {
        atomicStore(&output[at >> 2u], word);
        return;
    }
    let mask = (1u << (8u * unit)) - 1u;
    let shift = (at & 3u) * 8u;
    atomicAnd(&output[at >> 2u], ~(mask << shift));
    atomicOr(&output[at >> 2u], ((word >> ((origin & 3u) * 8u)) & mask) << shift);
}

@compute @workgroup_size(GROUP)
fn regions(@builtin(global_invocation_id) place: vec3<u32>) {
    let p = uniforms.header;
    var number = p.first + number_of(place);
    if number >= p.stop { return; }
    var reading = p.source;
    var writing = p.destination;
    var piece = p.pieces;
    if p.pieces != 0u {
        var rest = number;
        for (var a = 0u; a < p.rank; a++) { rest = divide(rest, RegionAxis_at(a).length); }
        piece += rest * (2u + p.rank);
        reading += table[piece];
        writing += table[piece + 1u];
    }
    var fill = 0u;
    var colour = 0u;
    for (var a = 0u; a < p.rank; a++) {
        let axis = RegionAxis_at(a);
        let outer = divide(number, axis.length);
        let at = number - outer * axis.length.value;
        var start = axis.start;
        if p.pieces != 0u { start += table[piece + 2u + a]; }
        var cell = start + at;
        if cell >= axis.size {
            let is_before = (start & cell) >= 0x80000000u;
            var border = axis.after;
            if is_before { border = axis.before; }
            let depth = depth_of(border, select(cell - axis.size, ~cell, is_before), axis.size);
            cell = select(axis.size - 1u - depth, depth, is_before);
            if border.mode == CONSTANT { fill = max(fill, border.fill); }
        }
        reading += cell * axis.stride;
        writing += at * axis.target_stride;
        colour += at * axis.fill_stride;
        number = outer;
    }
    if fill != 0u {
        write_unit(writing, table[(fill - 1u + colour) >> 2u], colour);
    } else if p.is_in_place != 0u {
        write_unit(writing, atomicLoad(&output[reading >> 2u]), reading);
    } else {
        write_unit(writing, x[reading >> 2u], reading);
    }
}
