// The plan as shaders see it, and the index map of one axis, forwards and backwards.
// All of it is unsigned, because drivers disagree on the remainder of a negative number.

const CONSTANT = 0u;
const REFLECT = 1u;
const SYMMETRIC = 2u;
const EDGE = 3u;
const WRAP = 4u;

// Divides a number below 2^31 by a multiplication and a shift.
struct Divisor { value: u32, factor: u32, shift: u32, unused: u32 }

// Output i sits at position i + skip - before. At most one of the two is not zero.
struct Axis {
    length: Divisor,
    period: Divisor,
    size: u32, before: u32, skip: u32, stride: u32,
    @size(16) fill_stride: u32,
}

struct Plan {
    // The output binding starts at `begin` and the input binding at `input_begin`, in their buffers.
    begin: u32, count: u32, input_begin: u32, input_count: u32,
    // Whether an earlier pass wrote this output, and whether the input is the fill table.
    continues: u32, reads_fill: u32, offset: u32, rank: u32,
    mode: u32, span: u32,
    @align(16) row: Divisor,
    item: Divisor,
    fill_period: Divisor,
    fill: vec4<u32>,
    axes: array<Axis, 64>,  // innermost first
}

@group(0) @binding(0) var<uniform> plan: Plan;

fn divide(number: u32, by: Divisor) -> u32 {
    let a = vec2((number << 1u) & 0xFFFFu, number >> 15u);
    let b = vec2(by.factor & 0xFFFFu, by.factor >> 16u);
    let low = a.y * b.x + ((a.x * b.x) >> 16u);
    let middle = a.x * b.y + (low & 0xFFFFu);
    return (a.y * b.y + (low >> 16u) + (middle >> 16u)) >> by.shift;
}

// The source index that output i reads. In constant mode it is meaningful only inside the source.
fn fold(axis: Axis, i: u32) -> u32 {
    let is_before = i + axis.skip < axis.before;
    let distance = select(i + axis.skip - axis.before, axis.before - i - 1u, is_before);
    let period = axis.period.value;
    let near = select(distance, distance - period, distance >= period);
    let rest = near - divide(near, axis.period) * period;
    let phase = select(rest, period - 1u - rest, is_before);
    let repeated = select(period - phase - u32(plan.mode == SYMMETRIC), phase, phase < axis.size);
    let clamped = select(min(distance, axis.size - 1u), 0u, is_before);
    return select(repeated, clamped, plan.mode == EDGE || plan.mode == CONSTANT);
}

fn is_inside(axis: Axis, i: u32) -> bool {
    return i + axis.skip >= axis.before && i + axis.skip - axis.before < axis.size;
}

// The outputs that read one source index: how many, the first two, and the step to the next two.
struct Readers { count: u32, first: u32, second: u32, step: u32 }

fn first_reader(axis: Axis, phase: u32) -> u32 {
    let period = axis.period.value;
    let start = select(axis.skip, period - axis.before % period, axis.before > 0u) % period;
    return select(phase + (period - start), phase - start, phase >= start);
}

fn count_from(first: u32, length: u32, step: u32) -> u32 {
    return select(0u, (length - 1u - first) / step + 1u, first < length);
}

fn readers(axis: Axis, index: u32) -> Readers {
    let length = axis.length.value;
    if plan.mode == EDGE || axis.size == 1u {
        let own = index + axis.before;
        let first = select(max(own, axis.skip) - axis.skip, 0u, index == 0u);
        let after = min(max(own + 1u, axis.skip) - axis.skip, length);
        let stop = select(after, length, index == axis.size - 1u);
        return Readers(max(stop, first) - first, first, first + 1u, 2u);
    }
    let period = axis.period.value;
    let direct = first_reader(axis, index);
    let mirrored = first_reader(axis, (period - index - u32(plan.mode == SYMMETRIC)) % period);
    let count = count_from(direct, length, period);
    if plan.mode == WRAP || mirrored == direct {
        return Readers(count, direct, direct + period, 2u * period);
    }
    let both = count + count_from(mirrored, length, period);
    return Readers(both, min(direct, mirrored), max(direct, mirrored), period);
}
