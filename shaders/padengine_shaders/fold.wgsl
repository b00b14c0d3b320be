// The index map of one axis, forwards and backwards. The host declares the modes and records.
// All of it is unsigned, because drivers disagree on the remainder of a negative number.

@group(0) @binding(0) var<uniform> uniforms: Uniforms;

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
    let repeated = select(period - phase - u32(uniforms.plan.mode == SYMMETRIC), phase, phase < axis.size);
    let clamped = select(min(distance, axis.size - 1u), 0u, is_before);
    return select(repeated, clamped, uniforms.plan.mode == EDGE || uniforms.plan.mode == CONSTANT);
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
    if uniforms.plan.mode == EDGE || axis.size == 1u {
        let own = index + axis.before;
        let first = select(max(own, axis.skip) - axis.skip, 0u, index == 0u);
        let after = min(max(own + 1u, axis.skip) - axis.skip, length);
        let stop = select(after, length, index == axis.size - 1u);
        return Readers(max(stop, first) - first, first, first + 1u, 2u);
    }
    let period = axis.period.value;
    let direct = first_reader(axis, index);
    let mirrored = first_reader(axis, (period - index - u32(uniforms.plan.mode == SYMMETRIC)) % period);
    let count = count_from(direct, length, period);
    if uniforms.plan.mode == WRAP || mirrored == direct {
        return Readers(count, direct, direct + period, 2u * period);
    }
    let both = count + count_from(mirrored, length, period);
    return Readers(both, min(direct, mirrored), max(direct, mirrored), period);
}
