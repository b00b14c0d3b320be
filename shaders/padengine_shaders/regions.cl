// Any block, a unit for each work item. See regions.py.

// How far from its own end of the source lies the cell that a border repeats at `distance`.
INLINE uint depth_of(Border border, uint distance, uint size) {
    if (border.mode == EDGE) return 0;
    uint turns = divide(distance, border.stretch), rest = distance - turns * border.stretch.value;
    rest += border.mode == REFLECT;
    return border.mode == WRAP || turns & 1 ? size - 1 - rest : rest;
}

kernel void regions(LAUNCH_PARAMETERS, REGIONS_PARAMETERS) {
    Regions p = REGIONS_ARGUMENTS;
    uint number = p.first + get_global_id(0);
    if (number >= p.stop) return;
    global const RegionAxis *axes = RECORDS(RegionAxis);
    global const uint *piece = TABLE + p.pieces;
    if (p.pieces) {
        uint rest = number;
        for (uint a = 0; a < p.rank; a++) rest = divide(rest, axes[a].length);
        piece += rest * (2 + p.rank);
        p.source += piece[0];
        p.destination += piece[1];
    }
    uint fill = 0, colour = 0;
    for (uint a = 0; a < p.rank; a++) {
        global const RegionAxis *axis = axes + a;
        uint outer = divide(number, axis->length), output = number - outer * axis->length.value;
        uint start = axis->start + (p.pieces ? piece[2 + a] : 0), cell = start + output;
        if (cell >= axis->size) {
            bool is_before = (int)(start & cell) < 0;
            Border border = *(is_before ? &axis->before : &axis->after);
            uint depth = depth_of(border, is_before ? ~cell : cell - axis->size, axis->size);
            cell = is_before ? depth : axis->size - 1 - depth;
            if (border.mode == CONSTANT) fill = max(fill, border.fill);
        }
        p.source += cell * axis->stride;
        p.destination += output * axis->target_stride;
        colour += output * axis->fill_stride;
        number = outer;
    }
    global const uchar *from = (p.is_in_place ? OUTPUT(const uchar) : INPUT(uchar)) + p.source;
    if (fill) from = (global const uchar *)TABLE + fill - 1 + colour;
    global uchar *to = OUTPUT(uchar) + p.destination;
    if (p.unit == 4) *(global uint *)to = *(global const uint *)from;
    else if (p.unit == 2) *(global ushort *)to = *(global const ushort *)from;
    else *to = *from;
}
