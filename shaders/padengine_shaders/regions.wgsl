// Any block, a unit for each invocation. See regions.py. A unit may share its word with others,
// so it is written with atomics. A source in the target's own buffer must be writable too.

@group(1) @binding(0) var<storage, read_write> x: array<u32>;
@group(2) @binding(0) var<storage, read_write> output: array<atomic<u32>>;

// The cell that a position outside the source reads. A negative one is in two's complement.
fn fold(side: Side, position: u32, is_before: bool, size: u32) -> u32 {
    if side.period.value == 0u { return select(side.mirror, 0u, is_before); }
    let distance = select(position, ~position, is_before);
    let rest = distance - divide(distance, side.period) * side.period.value;
    let phase = select(rest, side.period.value - 1u - rest, is_before);
    return select(side.mirror - phase, phase, phase < size);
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
    var fill = 0u;
    var colour = 0u;
    for (var a = 0u; a < p.rank; a++) {
        let axis = RegionAxis_at(a);
        let outer = divide(number, axis.length);
        let at = number - outer * axis.length.value;
        var cell = axis.start + at;
        if cell >= axis.size {
            let is_before = cell >= 0x80000000u;
            var side = axis.after;
            if is_before { side = axis.before; }
            cell = fold(side, cell, is_before, axis.size);
            fill = max(fill, side.fill);
        }
        reading += cell * axis.stride;
        writing += at * axis.target_stride;
        colour += at * axis.fill_stride;
        number = outer;
    }
    if fill != 0u {
        write_unit(writing, table[(fill + colour) >> 2u], colour);
    } else if p.is_in_place != 0u {
        write_unit(writing, atomicLoad(&output[reading >> 2u]), reading);
    } else {
        write_unit(writing, x[reading >> 2u], reading);
    }
}
