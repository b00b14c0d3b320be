// The pad for software devices, which pay for every branch whether or not it is taken. Each
// invocation builds a long span of words from the runs of bytes that cross them.
// The host defines ALIGNED: whether every run starts on a word.

@group(1) @binding(0) var<storage, read> input: array<u32>;
@group(2) @binding(0) var<storage, read_write> output: array<u32>;

// The source index that output i reads. In constant mode it is meaningful only inside the source.
fn fold(axis: RunAxis, i: u32) -> u32 {
    let mode = uniforms.header.mode;
    let is_before = i + axis.skip < axis.before;
    let distance = select(i + axis.skip - axis.before, axis.before - i - 1u, is_before);
    let period = axis.period.value;
    let rest = distance - divide(distance, axis.period) * period;
    let phase = select(rest, period - 1u - rest, is_before);
    let repeated = select(period - phase - u32(mode == SYMMETRIC), phase, phase < axis.size);
    let clamped = select(min(distance, axis.size - 1u), 0u, is_before);
    return select(repeated, clamped, mode == EDGE || mode == CONSTANT);
}

fn is_inside(axis: RunAxis, i: u32) -> bool {
    return i + axis.skip >= axis.before && i + axis.skip - axis.before < axis.size;
}

struct Place { rest: u32, source: u32, is_read: bool }

fn step_in(place: Place, axis: RunAxis, i: u32, rest: u32) -> Place {
    let is_read = place.is_read && (uniforms.header.mode != CONSTANT || is_inside(axis, i));
    return Place(rest, place.source + fold(axis, i) * axis.stride, is_read);
}

fn step_out(place: Place, axis: RunAxis) -> Place {
    let rest = divide(place.rest, axis.length);
    return step_in(place, axis, place.rest - rest * axis.length.value, rest);
}

struct Run { address: u32, count: u32, is_read: bool }

// Where the output byte at `position` comes from, and how many bytes follow it there.
fn run_at(position: u32) -> Run {
    // The rest of the last word is filled.
    if !ALIGNED && position >= uniforms.header.nbytes { return Run(0u, 4u, false); }
    let item = uniforms.header.item;
    let last = uniforms.header.columns;
    let row = divide(position, uniforms.header.row);
    let in_row = position - row * uniforms.header.row.value;
    let column = divide(in_row, item);
    let inner = in_row - column * item.value;
    var place = step_in(Place(row, uniforms.header.source + inner, true), last, column, row);
    place = step_out(step_out(place, uniforms.header.rows), uniforms.header.planes);
    place = step_in(place, uniforms.header.batches, place.rest, 0u);
    var items = 1u;
    if is_inside(last, column) && last.stride == item.value {
        items = min(last.size - (column + last.skip - last.before), last.length.value - column);
    }
    return Run(place.source, items * item.value - inner, place.is_read);
}

@compute @workgroup_size(GROUP)
fn pad_runs(@builtin(global_invocation_id) place: vec3<u32>) {
    var index = number_of(place) * uniforms.header.span;
    if index >= uniforms.header.words { return; }
    let stop = min(index + uniforms.header.span, uniforms.header.words);
    let fill = uniforms.header.fill;
    let fills = vec4(fill.x, fill.y, fill.z, fill.w);
    var word = 0u;
    var at = 0u;  // how many bytes of `word` are done
    while index < stop {
        let run = run_at(uniforms.header.lead + 4u * index + at);
        var address = run.address;
        var count = min(run.count, 4u * (stop - index) - at);
        var low = 0u;
        if !ALIGNED && run.is_read { low = input[address >> 2u]; }
        // Each turn takes the run to the end of the word, or the word to the end of the run.
        loop {
            let pair = select(fills.xy, fills.zw, (index & 2u) != 0u);
            var bytes = select(pair.x, pair.y, (index & 1u) != 0u);
            let taken = select(min(count, 4u - at), 4u, ALIGNED);
            if ALIGNED {
                if run.is_read { word = input[address >> 2u]; } else { word = bytes; }
            } else {
                let skipped = address & 3u;
                var high = low;
                if run.is_read && skipped + taken >= 4u && skipped + count > 4u {
                    high = input[(address >> 2u) + 1u];
                }
                let joined = (low >> (8u * skipped)) | ((high << 1u) << (31u - 8u * skipped));
                bytes = select(bytes >> (8u * at), joined, run.is_read);
                word |= (bytes & (0xFFFFFFFFu >> (32u - 8u * taken))) << (8u * at);
                low = high;
                at = (at + taken) & 3u;
            }
            if at == 0u {
                output[uniforms.header.first_word + index] = word;
                word = 0u;
                index++;
            }
            address += taken;
            count -= taken;
            continuing { break if count == 0u; }
        }
    }
}
