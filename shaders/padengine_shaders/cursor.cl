// Finding and reading units, for stack.cl and regions.cl. See cursor.py.

typedef struct { global const GridAxis *axes; global const uchar *table, *x, *entries; } Memory;

// `count` outputs whose cell moves by `direction`, unless they take a `fill`.
typedef struct { uint cell, direction, count, fill; } Run;

// The offsets that the axes outside the columns add up to, and the piece's span of the columns.
typedef struct { Span columns; uint source, destination, fill, colour, entry; } Row;

// Where the next unit is. Its run has `left` units to go, and ends at `column`. `entry` is an
// offset in the table for a fill, and else in the entries. `destination` is the first unit's.
typedef struct {
    Row row;
    uint destination, row_number, column, channel, left, source, step, entry, entry_step;
    bool is_filled;
} Cursor;

INLINE uint load(global const uchar *at, uint nbytes) {
    if (nbytes == 4) return *(global const uint *)at;
    return nbytes == 2 ? *(global const ushort *)at : *at;
}

INLINE void store(global uchar *at, uint value, uint nbytes) {
    if (nbytes == 4) *(global uint *)at = value;
    else if (nbytes == 2) *(global ushort *)at = value;
    else *at = value;
}

INLINE Span span_at(Memory m, uint line) {
    uint4 words = ((global const uint4 *)m.table)[line];
    return (Span){words.x, words.y, words.z, words.w};
}

// A negative position is in two's complement.
INLINE Run run_from(global const GridAxis *axis, Span span, uint output) {
    uint position = span.start + output, size = span.size;
    if (position < size) return (Run){position, 1, size - position, 0};
    bool is_before = (int)position < 0;
    global const Side *side = is_before ? &axis->before : &axis->after;
    uint period = side->period_scale * size + side->period_shift;
    uint mirror = side->mirror_scale * size + side->mirror_shift;
    if (!period) return (Run){is_before ? 0 : mirror, 0, is_before ? -position : ~0u, side->fill};
    uint rest = (is_before ? ~position : position) % period;
    uint phase = is_before ? period - 1 - rest : rest;
    if (phase < size) return (Run){phase, 1, size - phase, 0};
    return (Run){mirror - phase, ~0u, period - phase, 0};
}

INLINE Row row_at(Grid p, Memory m, uint number) {
    uint line = p.spans + divide(number, p.rows) * p.rank;
    Span columns = span_at(m, line);
    Row row = {columns, columns.source, p.destination, 0, 0, p.first_entry};
    for (uint a = 1; a < p.rank; a++) {
        global const GridAxis *axis = m.axes + a;
        Span span = span_at(m, line + a);
        uint outer = divide(number, axis->length), output = number - outer * axis->length.value;
        Run run = run_from(axis, span, output);
        row.source += run.cell * span.stride;
        row.destination += output * axis->target_stride;
        row.fill = max(row.fill, run.fill);
        row.colour += output * axis->fill_stride;
        row.entry += output * axis->entry_stride;
        number = outer;
    }
    return row;
}

INLINE void begin_run(Grid p, Memory m, Cursor *c) {
    Run run = run_from(m.axes, c->row.columns, c->column);
    uint count = min(run.count, m.axes->length.value - c->column);
    uint fill = max(run.fill, c->row.fill);
    c->column += count;
    c->left = count * p.channels.length.value - c->channel;
    c->source = c->row.source + run.cell * c->row.columns.stride;
    c->step = run.direction * c->row.columns.stride;
    c->is_filled = fill;
    c->entry = fill ? fill + c->row.colour : c->row.entry;
    c->entry_step = fill ? p.channels.fill_stride : p.channels.entry_stride;
}

INLINE Cursor cursor_at(Grid p, Memory m, uint unit) {
    Cursor c;
    uint pixel = divide(unit, p.channels.length);
    c.channel = unit - pixel * p.channels.length.value;
    c.row_number = divide(pixel, m.axes->length);
    c.column = pixel - c.row_number * m.axes->length.value;
    c.row = row_at(p, m, c.row_number);
    c.destination = c.row.destination + c.column * m.axes->target_stride;
    c.destination += c.channel * p.channels.target_stride;
    begin_run(p, m, &c);
    return c;
}

// The next unit, which must lie in the cursor's run. Constant flags leave out what is not needed.
INLINE uint along_run(Grid p, Memory m, Cursor *c, bool is_filled, bool has_channels) {
    uint channel = has_channels ? c->channel : 0;
    uint at = c->source + channel * p.channels.span.stride;
    uint entry = c->entry + channel * c->entry_step;
    bool is_last = !has_channels || channel + 1 == p.channels.length.value;
    c->channel = is_last ? 0 : channel + 1;
    c->source += is_last ? c->step : 0;
    if (is_filled) return load(m.table + entry, p.unit);
    if (!p.cell) return load(m.x + at, p.unit);
    return load(m.entries + entry + load(m.x + at, p.cell) * p.entry_bytes, p.unit);
}
