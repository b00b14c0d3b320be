// Dense slots: neighbouring work items write neighbouring groups of 16 bytes. See cursor.py.
// The host defines UNIT and CELL, as they are in the header.

#define UNITS (16 / UNIT)
#define BITS (8 * UNIT)

INLINE uint next_unit(Grid p, Memory m, Cursor *c) {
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
INLINE uint4 group_in_run(Grid p, Memory m, Cursor *c, bool is_filled, bool has_channels) {
    uint words[4] = {0, 0, 0, 0};
#pragma unroll
    for (uint bit = 0; bit < 128; bit += BITS) {
        words[bit / 32] |= along_run(p, m, c, is_filled, has_channels) << bit % 32;
    }
    return (uint4)(words[0], words[1], words[2], words[3]);
}

INLINE uint4 group_from(Grid p, Memory m, Cursor *c) {
    if (c->left >= UNITS) {
        if (c->is_filled) return group_in_run(p, m, c, true, true);
        if (p.channels.length.value > 1) return group_in_run(p, m, c, false, true);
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

kernel void stack(LAUNCH_PARAMETERS, GRID_PARAMETERS) {
    Grid p = GRID_ARGUMENTS;
    p.unit = UNIT;  // As constants, these two leave `load` with no branch.
    p.cell = CELL;
    uint group = get_global_id(0), lead = p.destination % 16 / UNIT;
    uint first = max(group * UNITS, lead) - lead;
    uint stop = min((group + 1) * UNITS - lead, p.stop_unit);
    if (first >= stop) return;
    Memory m = {RECORDS(GridAxis), TABLE(uchar), INPUT(uchar), extra};
    global uchar *to = OUTPUT(uchar) + (p.destination + first * UNIT);
    Cursor c = cursor_at(p, m, first);
    if (stop - first == UNITS) *(global uint4 *)to = group_from(p, m, &c);
    else for (; first < stop; first++, to += UNIT) store(to, next_unit(p, m, &c), UNIT);
}
