// The pad. WGSL cannot store less than a word, so each invocation builds WORDS whole words from
// the runs of bytes that cross them. The host defines three constants:
//   WORDS    4 when runs are long; 1 when they are shorter than a word or two
//   ALIGNED  every run starts on a word
//   GENERAL  any rank, and any number of passes. A pass sees one part of the source or of the
//            fill table, reads zeros elsewhere, and is ORed into the passes before it.

@group(0) @binding(1) var<storage, read> input: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<u32>;

struct Place { rest: u32, source: u32, fill: u32, is_read: bool }

fn step_in(place: Place, axis: Axis, i: u32, rest: u32) -> Place {
    return Place(
        rest,
        place.source + fold(axis, i) * axis.stride,
        place.fill + i * axis.fill_stride,
        place.is_read && (plan.mode != CONSTANT || is_inside(axis, i)),
    );
}

fn step_out(place: Place, axis: Axis) -> Place {
    let rest = divide(place.rest, axis.length);
    return step_in(place, axis, place.rest - rest * axis.length.value, rest);
}

struct Run { address: u32, count: u32, is_read: bool }

// Where the output byte at `position` comes from, and how many bytes follow it there.
fn run_at(position: u32) -> Run {
    let row = divide(position, plan.row);
    let in_row = position - row * plan.row.value;
    let column = divide(in_row, plan.item);
    let inner = in_row - column * plan.item.value;
    let last = plan.axes[0];
    var place = step_in(Place(row, plan.offset + inner, 0u, true), last, column, row);
    if GENERAL {
        for (var a = 1u; a < plan.rank; a++) { place = step_out(place, plan.axes[a]); }
    } else {
        place = step_out(step_out(place, plan.axes[1]), plan.axes[2]);
        place = step_in(place, plan.axes[3], place.rest, 0u);
    }
    var items = 1u;
    if is_inside(last, column) && last.stride == plan.item.value && last.fill_stride == 0u {
        items = min(last.size - (column + last.skip - last.before), last.length.value - column);
    }
    let count = items * plan.item.value - inner;
    if GENERAL && plan.reads_fill != 0u {
        let phase = inner - divide(inner, plan.fill_period) * plan.fill_period.value;
        let filled = select(plan.fill_period.value - phase, count, place.is_read);
        return Run(place.fill + phase, filled, !place.is_read);
    }
    return Run(place.source, count, place.is_read);
}

fn word_at(address: u32, is_wanted: bool) -> u32 {
    if is_wanted && address < plan.input_count { return input[address >> 2u]; }
    return 0u;
}

// For each word of the group, the bits of its bytes that come before byte `count`.
fn bytes_before(count: u32) -> vec4<u32> {
    let starts = vec4(0u, 4u, 8u, 12u);
    let bytes = max(vec4(count), starts) - starts;
    return select((vec4(1u) << (bytes * 8u % 32u)) - 1u, vec4(0xFFFFFFFFu), bytes >= vec4(4u));
}

// The group's worth of input at any byte `address`, loading only the words that `mask` touches.
fn load(address: u32, mask: vec4<u32>) -> vec4<u32> {
    let shift = select(address % 4u * 8u, 0u, ALIGNED);
    let base = address & ~3u;
    let own = (mask << vec4(shift)) != vec4(0u);
    let next = (mask >> vec4(1u) >> vec4(31u - shift)) != vec4(0u);
    var low = vec4(word_at(base, own.x), 0u, 0u, 0u);
    var high = vec4(0u);
    if WORDS == 4u {
        low.y = word_at(base + 4u, own.y || next.x);
        low.z = word_at(base + 8u, own.z || next.y);
        low.w = word_at(base + 12u, own.w || next.z);
        if !ALIGNED { high = vec4(low.yzw, word_at(base + 16u, next.w)); }
    } else if !ALIGNED {
        high.x = word_at(base + 4u, next.x);
    }
    return (low >> vec4(shift)) | (high << vec4(1u) << vec4(31u - shift));
}

@compute @workgroup_size(GROUP)
fn main(invocation: Invocation) {
    let first = number_of(invocation) * WORDS;
    if first >= (plan.count + 3u) / 4u { return; }
    let stop = min(4u * WORDS, plan.count - 4u * first);
    let fill = select(vec4(plan.fill[first % 4u]), plan.fill, WORDS == 4u);
    var words = vec4(0u);
    var at = 0u;
    loop {
        let run = run_at(plan.begin + 4u * first + at);
        let end = at + min(run.count, stop - at);
        let mask = bytes_before(end) & ~bytes_before(at);
        let read = load(run.address - plan.input_begin - at, select(vec4(0u), mask, run.is_read));
        words |= select(fill, read, run.is_read) & mask;
        at = end;
        continuing { break if at == stop; }
    }
    if GENERAL && plan.continues != 0u {
        words |= vec4(output[first], output[first + 1u], output[first + 2u], output[first + 3u]);
    }
    output[first] = words.x;
    if WORDS == 4u {
        output[first + 1u] = words.y;
        output[first + 2u] = words.z;
        output[first + 3u] = words.w;
    }
}
