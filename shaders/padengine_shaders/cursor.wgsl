// Finding and reading units, for stack.wgsl and regions.wgsl. See cursor.py. Each of those defines
// `source_word(at)`, the word that holds a byte of the source, and `span_of(first, axis)`, a span
// of the piece whose spans begin at line `first` of the table.

@group(3) @binding(0) var<storage, read> entries: array<u32>;

// `count` outputs whose cell moves by `direction`, unless they take a `fill`.
struct Run { cell: u32, direction: u32, count: u32, fill: u32 }

// The offsets that the axes outside the columns add up to, and the piece's span of the columns.
struct Row { columns: Span, source: u32, destination: u32, fill: u32, colour: u32, entry: u32 }

// Where the next unit is. Its run has `left` units to go, and ends at `column`. `entry` is an
// offset in the table for a fill, and else in the entries. `destination` is the first unit's.
struct Cursor {
    row: Row, destination: u32, row_number: u32, column: u32, channel: u32, left: u32,
    source: u32, step: u32, entry: u32, entry_step: u32, is_filled: bool,
}

var<private> c: Cursor;

// The `nbytes` at offset `at`, from the word that holds them.
fn part_of(word: u32, at: u32, nbytes: u32) -> u32 {
    if nbytes == 4u { return word; }
    return extractBits(word, (at & 3u) * 8u, nbytes * 8u);
}

// A negative position is in two's complement.
fn run_from(number: u32, span: Span, at: u32) -> Run {
    let position = span.start + at;
    let size = span.size;
    if position < size { return Run(position, 1u, size - position, 0u); }
    let is_before = position >= 0x80000000u;
    let axis = uniforms.axes[number];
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
    let columns = span_of(first, 0u);
    var row = Row(columns, columns.source, p.destination, 0u, 0u, p.first_entry);
    var rest = number;
    for (var a = 1u; a < p.rank; a++) {
        let axis = uniforms.axes[a];
        let span = span_of(first, a);
        let outer = divide(rest, axis.length);
        let at = rest - outer * axis.length.value;
        let run = run_from(a, span, at);
        row.source += run.cell * span.stride;
        row.destination += at * axis.target_stride;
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
    let count = min(run.count, uniforms.axes[0].length.value - c.column);
    let fill = max(run.fill, c.row.fill);
    c.column += count;
    c.left = count * p.channels.length.value - c.channel;
    c.source = c.row.source + run.cell * c.row.columns.stride;
    c.step = run.direction * c.row.columns.stride;
    c.is_filled = fill != 0u;
    c.entry = select(c.row.entry, fill + c.row.colour, c.is_filled);
    c.entry_step = select(p.channels.entry_stride, p.channels.fill_stride, c.is_filled);
}

fn move_to(unit: u32) {
    let channels = uniforms.header.channels.length;
    let columns = uniforms.axes[0].length;
    let pixel = divide(unit, channels);
    c.channel = unit - pixel * channels.value;
    c.row_number = divide(pixel, columns);
    c.column = pixel - c.row_number * columns.value;
    c.row = row_at(c.row_number);
    c.destination = c.row.destination + c.column * uniforms.axes[0].target_stride;
    c.destination += c.channel * uniforms.header.channels.target_stride;
    begin_run();
}

// The next unit, which must lie in the cursor's run. Constant flags leave out what is not needed.
fn along_run(is_filled: bool, has_channels: bool, unit: u32, cell: u32) -> u32 {
    let p = uniforms.header;
    let channel = select(0u, c.channel, has_channels);
    let at = c.source + channel * p.channels.span.stride;
    let entry = c.entry + channel * c.entry_step;
    let is_last = !has_channels || channel + 1u == p.channels.length.value;
    c.channel = select(channel + 1u, 0u, is_last);
    c.source += select(0u, c.step, is_last);
    if is_filled { return part_of(table[entry >> 2u], entry, unit); }
    let word = source_word(at);
    if cell == 0u { return part_of(word, at, unit); }
    let found = entry + part_of(word, at, cell) * p.entry_bytes;
    return part_of(entries[found >> 2u], found, unit);
}
