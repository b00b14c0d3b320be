// Any block, a unit for each work item. See regions.py.

// The cell that a position outside the source reads. A negative one is in two's complement.
INLINE uint fold(Side side, uint position, bool is_before, uint size) {
    if (!side.period.value) return is_before ? 0 : side.mirror;
    uint distance = is_before ? ~position : position;
    uint rest = distance - divide(distance, side.period) * side.period.value;
    uint phase = is_before ? side.period.value - 1 - rest : rest;
    return phase < size ? phase : side.mirror - phase;
}

kernel void regions(LAUNCH_PARAMETERS, REGIONS_PARAMETERS) {
    Regions p = REGIONS_ARGUMENTS;
    uint number = p.first + get_global_id(0);
    if (number >= p.stop) return;
    global const RegionAxis *axes = RECORDS(RegionAxis);
    uint fill = 0, colour = 0;
    for (uint a = 0; a < p.rank; a++) {
        global const RegionAxis *axis = axes + a;
        uint outer = divide(number, axis->length), output = number - outer * axis->length.value;
        uint cell = axis->start + output;
        if (cell >= axis->size) {
            bool is_before = (int)cell < 0;
            Side side = *(is_before ? &axis->before : &axis->after);
            cell = fold(side, cell, is_before, axis->size);
            fill = max(fill, side.fill);
        }
        p.source += cell * axis->stride;
        p.destination += output * axis->target_stride;
        colour += output * axis->fill_stride;
        number = outer;
    }
    global const uchar *from = (p.is_in_place ? OUTPUT(const uchar) : INPUT(uchar)) + p.source;
    if (fill) from = (global const uchar *)TABLE + fill + colour;
    global uchar *to = OUTPUT(uchar) + p.destination;
    if (p.unit == 4) *(global uint *)to = *(global const uint *)from;
    else if (p.unit == 2) *(global ushort *)to = *(global const ushort *)from;
    else *to = *from;
}
