// Dense slots, copied or converted: neighbouring work items write neighbouring groups of 16 bytes.
// See stack.py. The host defines Unit, and Cell if the kernel converts.

#define UNITS (16 / (uint)sizeof(Unit))
#define BITS (8 * (uint)sizeof(Unit))

typedef struct {
    global const StackAxis *axes;
    global const uchar *table;
    global const uchar *x;
    global const uchar *entries;
} Memory;

// `count` outputs whose cell moves by `direction`, unless they take a `fill`.
typedef struct { uint cell, direction, count, fill; } Run;

// The offsets that the axes outside the columns add up to, and the piece's span of the columns.
typedef struct { StackSpan columns; uint source, fill, colour, entry; } Row;

// Where the next unit is. Its run has `left` units to go, and ends at `column`. `entry` is an
// offset in the table for a fill, and else in the entries.
typedef struct {
    Row row;
    uint row_number, column, channel, left, source, step, entry, entry_step;
    bool is_filled;
} Cursor;

INLINE StackSpan span_at(Memory m, uint line) {
    uint4 words = ((global const uint4 *)m.table)[line];
    return (StackSpan){words.x, words.y, words.z, words.w};
}

// A negative position is in two's complement.
INLINE Run run_from(global const StackAxis *axis, StackSpan span, uint output) {
    uint position = span.start + output, size = span.size;
    if (position < size) return (Run){position, 1, size - position, 0};
    bool is_before = (int)position < 0;
    global const StackSide *side = is_before ? &axis->before : &axis->after;
    uint period = side->period_scale * size + side->period_shift;
    uint mirror = side->mirror_scale * size + side->mirror_shift;
    if (!period) return (Run){is_before ? 0 : mirror, 0, is_before ? -position : ~0u, side->fill};
    uint rest = (is_before ? ~position : position) % period;
    uint phase = is_before ? period - 1 - rest : rest;
    if (phase < size) return (Run){phase, 1, size - phase, 0};
    return (Run){mirror - phase, ~0u, period - phase, 0};
}

INLINE Row row_at(Stack p, Memory m, uint number) {
    uint line = p.spans + divide(number, p.rows) * p.rank;
    StackSpan columns = span_at(m, line);
    Row row = {columns, columns.source, 0, 0, p.first_entry};
    for (uint a = 1; a < p.rank; a++) {
        global const StackAxis *axis = m.axes + a;
        StackSpan span = span_at(m, line + a);
        uint outer = divide(number, axis->length), output = number - outer * axis->length.value;
        Run run = run_from(axis, span, output);
        row.source += run.cell * span.stride;
        row.fill = max(row.fill, run.fill);
        row.colour += output * axis->fill_stride;
        row.entry += output * axis->entry_stride;
        number = outer;
    }
    return row;
}

INLINE void begin_run(Stack p, Memory m, Cursor *c) {
    Run run = run_from(m.axes, c->row.columns, c->column);
    uint count = min(run.count, m.axes->length.value - c->column), fill = max(run.fill, c->row.fill);
    c->column += count;
    c->left = count * p.channels.value - c->channel;
    c->source = c->row.source + run.cell * c->row.columns.stride;
    c->step = run.direction * c->row.columns.stride;
    c->is_filled = fill;
    c->entry = fill ? fill + c->row.colour : c->row.entry;
    c->entry_step = fill ? p.channel_fill_stride : p.channel_entry_stride;
}

INLINE Cursor cursor_at(Stack p, Memory m, uint unit) {
    Cursor c;
    uint pixel = divide(unit, p.channels);
    c.channel = unit - pixel * p.channels.value;
    c.row_number = divide(pixel, m.axes->length);
    c.column = pixel - c.row_number * m.axes->length.value;
    c.row = row_at(p, m, c.row_number);
    begin_run(p, m, &c);
    return c;
}

// The next unit, which must lie in the cursor's run. Constant flags leave out what is not needed.
INLINE uint along_run(Stack p, Memory m, Cursor *c, bool is_filled, bool has_channels) {
    uint channel = has_channels ? c->channel : 0;
    uint at = c->source + channel * p.channel_stride, entry = c->entry + channel * c->entry_step;
    bool is_last = !has_channels || channel + 1 == p.channels.value;
    c->channel = is_last ? 0 : channel + 1;
    c->source += is_last ? c->step : 0;
#ifdef Cell
    if (!is_filled) {
        uint cell = *(global const Cell *)(m.x + at);
        return *(global const Unit *)(m.entries + entry + cell * p.entry_bytes);
    }
#else
    if (!is_filled) return *(global const Unit *)(m.x + at);
#endif
    return *(global const Unit *)(m.table + entry);
}

INLINE uint next_unit(Stack p, Memory m, Cursor *c) {
    if (!c->left) {
        if (c->column == m.axes->length.value) {
            c->row = row_at(p, m, ++c->row_number);
            c->column = 0;
        }
        begin_run(p, m, c);
    }
    c->left--;
    return along_run(p, m, c, c->is_filled, true);
}

// A group that lies within one run. With no branch between them, its loads can overlap.
INLINE uint4 group_in_run(Stack p, Memory m, Cursor *c, bool is_filled, bool has_channels) {
    uint words[4] = {0, 0, 0, 0};
#pragma unroll
    for (uint bit = 0; bit < 128; bit += BITS) {
        words[bit / 32] |= along_run(p, m, c, is_filled, has_channels) << bit % 32;
    }
    return (uint4)(words[0], words[1], words[2], words[3]);
}

INLINE uint4 group_from(Stack p, Memory m, Cursor *c) {
    if (c->left >= UNITS) {
        if (c->is_filled) return group_in_run(p, m, c, true, true);
        if (p.channels.value > 1) return group_in_run(p, m, c, false, true);
        return group_in_run(p, m, c, false, false);
    }
    uint4 words = 0;
    for (uint number = 0; number < 4; number++) {
        uint word = 0;
        for (uint bit = 0; bit < 32; bit += BITS) word |= next_unit(p, m, c) << bit;
        words = (uint4)(words.y, words.z, words.w, word);  // Oclgrind crashes on `words.yzw`.
    }
    return words;
}

kernel void stack(LAUNCH_PARAMETERS, STACK_PARAMETERS) {
    Stack p = STACK_ARGUMENTS;
    uint group = get_global_id(0);
    if (group >= p.groups) return;
    Memory m = {RECORDS(StackAxis), (global const uchar *)TABLE, INPUT(uchar), entries};
    uint first = max(group * UNITS, p.lead), stop = min((group + 1) * UNITS, p.lead + p.units);
    Cursor c = cursor_at(p, m, first - p.lead);
    if (stop - first == UNITS) {
        OUTPUT(uint4)[p.first_group + group] = group_from(p, m, &c);
        return;
    }
    for (; first < stop; first++) OUTPUT(Unit)[p.first_group * UNITS + first] = next_unit(p, m, &c);
}
