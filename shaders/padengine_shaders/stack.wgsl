// Dense slots, copied or converted: neighbouring invocations write neighbouring groups of 16 bytes.
// See stack.py. The host declares UNIT and CELL, and the entry point is in stack_groups.wgsl or
// stack_words.wgsl.

@group(1) @binding(0) var<storage, read> x: array<u32>;
@group(3) @binding(0) var<storage, read> entries: array<u32>;

const UNITS = 16u / UNIT;
const BITS = 8u * UNIT;

// `count` outputs whose cell moves by `direction`, unless they take a `fill`.
struct Run { cell: u32, direction: u32, count: u32, fill: u32 }

// The offsets that the axes outside the columns add up to, and the piece's span of the columns.
struct Row { columns: StackSpan, source: u32, fill: u32, colour: u32, entry: u32 }

// Where the next unit is. Its run has `left` units to go, and ends at `column`. `entry` is an
// offset in the table for a fill, and else in the entries.
struct Cursor {
    row: Row, row_number: u32, column: u32, channel: u32, left: u32,
    source: u32, step: u32, entry: u32, entry_step: u32, is_filled: bool,
}

var<private> c: Cursor;

// The `nbytes` at offset `at`, from the word that holds them.
fn part_of(word: u32, at: u32, nbytes: u32) -> u32 {
    if nbytes == 4u { return word; }
    return extractBits(word, (at & 3u) * 8u, nbytes * 8u);
}

fn span_at(number: u32) -> StackSpan {
    let at = 4u * number;
    return StackSpan(table[at], table[at + 1u], table[at + 2u], table[at + 3u]);
}

// A negative position is in two's complement.
fn run_from(number: u32, span: StackSpan, at: u32) -> Run {
    let position = span.start + at;
    let size = span.size;
    if position < size { return Run(position, 1u, size - position, 0u); }
    let is_before = position >= 0x80000000u;
    let axis = StackAxis_at(number);
    var side = axis.after;
    if is_before { side = axis.before; }
    let period = side.period_scale * size + side.period_shift;
    let mirror = side.mirror_scale * size + side.mirror_shift;
    if period == 0u {
        let count = select(0xFFFFFFFFu, 0u - position, is_before);
        return Run(select(mirror, 0u, is_before), 0u, count, side.fill);
    }
    let rest = select(position, ~position, is_before) % period;
    let phase = select(rest, period - 1u - rest, is_before);
    if phase < size { return Run(phase, 1u, size - phase, 0u); }
    return Run(mirror - phase, 0xFFFFFFFFu, period - phase, 0u);
}

fn row_at(number: u32) -> Row {
    let p = uniforms.header;
    let first = p.spans + divide(number, p.rows) * p.rank;
    let columns = span_at(first);
    var row = Row(columns, columns.source, 0u, 0u, p.first_entry);
    var rest = number;
    for (var a = 1u; a < p.rank; a++) {
        let axis = StackAxis_at(a);
        let span = span_at(first + a);
        let outer = divide(rest, axis.length);
        let at = rest - outer * axis.length.value;
        let run = run_from(a, span, at);
        row.source += run.cell * span.stride;
        row.fill = max(row.fill, run.fill);
        row.colour += at * axis.fill_stride;
        row.entry += at * axis.entry_stride;
        rest = outer;
    }
    return row;
}

fn begin_run() {
    let p = uniforms.header;
    let run = run_from(0u, c.row.columns, c.column);
    let count = min(run.count, StackAxis_at(0u).length.value - c.column);
    let fill = max(run.fill, c.row.fill);
    c.column += count;
    c.left = count * p.channels.value - c.channel;
    c.source = c.row.source + run.cell * c.row.columns.stride;
    c.step = run.direction * c.row.columns.stride;
    c.is_filled = fill != 0u;
    c.entry = select(c.row.entry, fill + c.row.colour, c.is_filled);
    c.entry_step = select(p.channel_entry_stride, p.channel_fill_stride, c.is_filled);
}

fn move_to(unit: u32) {
    let channels = uniforms.header.channels;
    let columns = StackAxis_at(0u).length;
    let pixel = divide(unit, channels);
    c.channel = unit - pixel * channels.value;
    c.row_number = divide(pixel, columns);
    c.column = pixel - c.row_number * columns.value;
    c.row = row_at(c.row_number);
    begin_run();
}

// The next unit, which must lie in the cursor's run. Constant flags leave out what is not needed.
fn along_run(is_filled: bool, has_channels: bool) -> u32 {
    let p = uniforms.header;
    let channel = select(0u, c.channel, has_channels);
    let at = c.source + channel * p.channel_stride;
    var entry = c.entry + channel * c.entry_step;
    let is_last = !has_channels || channel + 1u == p.channels.value;
    c.channel = select(channel + 1u, 0u, is_last);
    c.source += select(0u, c.step, is_last);
    if !is_filled {
        if CELL == 0u { return part_of(x[at >> 2u], at, UNIT); }
        entry += part_of(x[at >> 2u], at, CELL) * p.entry_bytes;
        return part_of(entries[entry >> 2u], entry, UNIT);
    }
    return part_of(table[entry >> 2u], entry, UNIT);
}

fn next_unit() -> u32 {
    if c.left == 0u {
        if c.column == StackAxis_at(0u).length.value {
            c.row_number++;
            c.row = row_at(c.row_number);
            c.column = 0u;
        }
        begin_run();
    }
    c.left--;
    return along_run(c.is_filled, true);
}

fn word_in_run(is_filled: bool, has_channels: bool) -> u32 {
    var word = 0u;
    for (var bit = 0u; bit < 32u; bit += BITS) {
        word |= along_run(is_filled, has_channels) << bit;
    }
    return word;
}

// A group that lies within one run. With no branch between them, its loads can overlap.
fn group_in_run(is_filled: bool, has_channels: bool) -> vec4<u32> {
    let first = word_in_run(is_filled, has_channels);
    let second = word_in_run(is_filled, has_channels);
    let third = word_in_run(is_filled, has_channels);
    return vec4(first, second, third, word_in_run(is_filled, has_channels));
}

fn next_group() -> vec4<u32> {
    if c.left >= UNITS {
        if c.is_filled { return group_in_run(true, true); }
        if uniforms.header.channels.value > 1u { return group_in_run(false, true); }
        return group_in_run(false, false);
    }
    var words = vec4(0u);
    for (var number = 0u; number < 4u; number++) {
        var word = 0u;
        for (var bit = 0u; bit < 32u; bit += BITS) { word |= next_unit() << bit; }
        words = vec4(words.yzw, word);
    }
    return words;
}
