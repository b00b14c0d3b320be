// The pad. WGSL cannot store less than a word, so each invocation builds `uniforms.plan.span` whole words
// from the runs of bytes that cross them. The host defines two constants:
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
        place.is_read && (uniforms.plan.mode != CONSTANT || is_inside(axis, i)),
    );
}

fn step_out(place: Place, axis: Axis) -> Place {
    let rest = divide(place.rest, axis.length);
    return step_in(place, axis, place.rest - rest * axis.length.value, rest);
}

struct Run { address: u32, count: u32, is_read: bool }

// Where the output byte at `position` comes from, and how many bytes follow it there.
fn run_at(position: u32) -> Run {
    // The rest of the last word is filled.
    if !ALIGNED && position - uniforms.part.begin >= uniforms.part.extent { return Run(0u, 4u, false); }
    let row = divide(position, uniforms.plan.row);
    let in_row = position - row * uniforms.plan.row.value;
    let column = divide(in_row, uniforms.plan.item);
    let inner = in_row - column * uniforms.plan.item.value;
    let last = uniforms.axes[0];
    var place = step_in(Place(row, uniforms.plan.offset + inner, 0u, true), last, column, row);
    if GENERAL {
        for (var a = 1u; a < uniforms.plan.rank; a++) { place = step_out(place, uniforms.axes[a]); }
    } else {
        place = step_out(step_out(place, uniforms.axes[1]), uniforms.axes[2]);
        place = step_in(place, uniforms.axes[3], place.rest, 0u);
    }
    var items = 1u;
    if is_inside(last, column) && last.stride == uniforms.plan.item.value && last.fill_stride == 0u {
        items = min(last.size - (column + last.skip - last.before), last.length.value - column);
    }
    let count = items * uniforms.plan.item.value - inner;
    if GENERAL && uniforms.part.reads_fill != 0u {
        let phase = inner - divide(inner, uniforms.plan.fill_period) * uniforms.plan.fill_period.value;
        let filled = select(uniforms.plan.fill_period.value - phase, count, place.is_read);
        return Run(place.fill + phase, filled, !place.is_read);
    }
    return Run(place.source, count, place.is_read);
}

fn word_at(address: u32) -> u32 {
    if GENERAL && address >= uniforms.part.input_extent { return 0u; }
    return input[address >> 2u];
}

@compute @workgroup_size(GROUP)
fn main(invocation: Invocation) {
    let words = (uniforms.part.extent + 3u) / 4u;
    var index = number_of(invocation) * uniforms.plan.span;
    if index >= words { return; }
    let stop = min(index + uniforms.plan.span, words);
    let fill = uniforms.plan.fill;
    let fills = vec4(fill.x, fill.y, fill.z, fill.w);
    let continues = GENERAL && uniforms.part.continues != 0u;
    var word = 0u;
    var at = 0u;  // how many bytes of `word` are done
    while index < stop {
        let run = run_at(uniforms.part.begin + 4u * index + at);
        var address = run.address - uniforms.part.input_begin;
        var count = min(run.count, 4u * (stop - index) - at);
        var low = 0u;
        if !ALIGNED && run.is_read { low = word_at(address); }
        // Each turn takes the run to the end of the word, or the word to the end of the run.
        loop {
            let pair = select(fills.xy, fills.zw, (index & 2u) != 0u);
            var bytes = select(pair.x, pair.y, (index & 1u) != 0u);
            let taken = select(min(count, 4u - at), 4u, ALIGNED);
            if ALIGNED {
                if run.is_read { word = word_at(address); } else { word = bytes; }
            } else {
                let skipped = address & 3u;
                var high = low;
                if run.is_read && skipped + taken >= 4u && skipped + count > 4u {
                    high = word_at((address | 3u) + 1u);
                }
                let joined = (low >> (8u * skipped)) | (high << 1u << (31u - 8u * skipped));
                bytes = select(bytes >> (8u * at), joined, run.is_read);
                word |= (bytes & (0xFFFFFFFFu >> (32u - 8u * taken))) << (8u * at);
                low = high;
                at = (at + taken) & 3u;
            }
            if at == 0u {
                if continues { word |= output[index]; }
                output[index] = word;
                word = 0u;
                index++;
            }
            address += taken;
            count -= taken;
            continuing { break if count == 0u; }
        }
    }
}
