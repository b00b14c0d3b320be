// The pad: neighbouring work items write neighbouring groups of 16 bytes. See rows.py.

#define FILLED 0x80000000u

// The index in the map's list of an output that is not evenly spaced.
INLINE uint step_of(Map map, uint output) {
    return output - map.low - map.spaced + (output < map.low ? map.length.value : 0);
}

INLINE uint mapped(Map map, uint output, global const uint *table) {
    uint along = output - map.low;
    if (along < map.spaced) return map.base + along * map.stride;
    return table[map.table + step_of(map, output)];
}

INLINE uint row_source(Rows p, uint row, global const uint *table) {
    uint plane = divide(row, p.rows.length);
    uint inner = mapped(p.rows, row - plane * p.rows.length.value, table);
    if (!p.has_planes) return inner + plane * p.batch_stride;
    uint batch = divide(plane, p.planes.length);
    uint outer = mapped(p.planes, plane - batch * p.planes.length.value, table);
    return (batch * p.batch_stride + inner + outer) | ((inner | outer) & FILLED);
}

INLINE uint4 fill_of(Rows p, uint group, global const uint *table) {
    uint turns = divide(group, p.fill_groups);
    return ((global const uint4 *)table)[group - turns * p.fill_groups.value];
}

// The 16 bytes at `at`. It loads aligned words and shifts them, since a GPU would split an
// unaligned load into bytes.
INLINE uint4 run_at(global const uchar *x, uint at, uint end) {
    if (!(at & 15)) return *(global const uint4 *)(x + at);
    global const uint *words = (global const uint *)(x + (at & ~3u));
    uint4 low = vload4(0, words);
    uint bits = (at & 3) * 8;
    if (!bits) return low;
    if (at + 20 > end) return as_uint4(vload16(0, x + at));  // The fifth word may not all be there.
    return low >> bits | vload4(0, words + 1) << (32 - bits);
}

#define LOAD(Unit, at) *(global const Unit *)(x + at)
#define LOAD4(Unit, at) LOAD(Unit, at.s0), LOAD(Unit, at.s1), LOAD(Unit, at.s2), LOAD(Unit, at.s3)
#define LOAD8(Unit, at) LOAD4(Unit, at), LOAD(Unit, at.s4), LOAD(Unit, at.s5), \
    LOAD(Unit, at.s6), LOAD(Unit, at.s7)
#define LOAD16(Unit, at) LOAD8(Unit, at), LOAD(Unit, at.s8), LOAD(Unit, at.s9), \
    LOAD(Unit, at.sa), LOAD(Unit, at.sb), LOAD(Unit, at.sc), LOAD(Unit, at.sd), \
    LOAD(Unit, at.se), LOAD(Unit, at.sf)

// Gathers a group of N units from their listed offsets. Only `rest` bytes are left in the row whose
// source offset is `here`; later units belong to the row at `next`.
// To avoid a branch, a filled unit loads some byte of the source, and drops it.
#define GATHER(N, Unit, Mask, places) \
    INLINE uint4 gather##N(global const uchar *x, uint end, global const uint *listed, \
                           uint here, uint next, uint rest, uint4 fill) { \
        uint##N offsets = vload##N(0, listed); \
        uint##N rows = places < rest ? (uint##N)here : (uint##N)next; \
        ulong##N at = convert_ulong##N(min(rows + offsets, (uint##N)(end - 16 / N))); \
        Mask##N is_filled = convert_##Mask##N(as_int##N(rows | offsets) < 0); \
        return as_uint4(is_filled ? as_##Unit##N(fill) : (Unit##N)(LOAD##N(Unit, at))); \
    }
GATHER(4, uint, int, (uint4)(0, 4, 8, 12))
GATHER(8, ushort, short, (uint8)(0, 2, 4, 6, 8, 10, 12, 14))
GATHER(16, uchar, char, (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))

INLINE uint4 group_of(Rows p, uint group, global const uint *table, global const uchar *x) {
    uint position = p.lead + 16 * group, row = divide(position, p.columns.length);
    uint column = position - row * p.columns.length.value, here = row_source(p, row, table);
    uint along = column - p.columns.low;
    if (along < p.columns.spaced) {
        if (here & FILLED) return fill_of(p, group, table);
        return run_at(x, here + p.columns.base + along, p.source_end);
    }
    uint4 fill = fill_of(p, group, table);
    uint step = step_of(p.columns, column), rest = p.columns.length.value - column;
    if (step - p.blank_low < p.blank_count) return fill;
    step -= step < p.blank_low ? 0 : p.blank_count;
    global const uint *listed = table + (p.columns.table + (step >> p.unit_shift));
    uint next = rest < 16 ? row_source(p, row + 1, table) : here;
    if (p.unit_shift == 2) return gather4(x, p.source_end, listed, here, next, rest, fill);
    if (p.unit_shift == 1) return gather8(x, p.source_end, listed, here, next, rest, fill);
    return gather16(x, p.source_end, listed, here, next, rest, fill);
}

kernel void rows(LAUNCH_PARAMETERS, ROWS_PARAMETERS) {
    Rows p = ROWS_ARGUMENTS;
    uint group = get_global_id(0);
    if (group >= p.groups) return;
    OUTPUT(uint4)[p.first_group + group] = group_of(p, group, TABLE(uint), INPUT(uchar));
}
