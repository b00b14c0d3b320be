// The index map, for pad_runs.cl. The host declares the modes and records.

#define ENDLESS (1L << 62)

// The axes follow the plan in the same buffer, and the fill pattern follows them.
global const Axis *axes_of(global const Plan *plan) { return (global const Axis *)(plan + 1); }

global const uchar *pattern_of(global const Plan *plan) {
    return (global const uchar *)(axes_of(plan) + plan->rank);
}

// Most numbers fit 32 bits, where division is several times faster.
long divide(long a, long b) { return (a | b) >> 32 ? a / b : (long)((uint)a / (uint)b); }

long modulo(long a, long b) {
    long rest = a % b;
    return rest < 0 ? rest + b : rest;
}

long period(long size, long mode) { return mode == WRAP ? size : 2 * size - 2 * (mode == REFLECT); }

// A stretch of outputs whose source index moves by a constant step. Index -1 takes the fill.
typedef struct {
    long index, direction, count;
} Run;

Run fold(long position, long size, long mode) {
    if (0 <= position && position < size) return (Run){position, 1, size - position};
    long rest = position < 0 ? -position : ENDLESS;
    if (mode == CONSTANT) return (Run){-1, 0, rest};
    if (mode == EDGE || size == 1) return (Run){position < 0 ? 0 : size - 1, 0, rest};
    long cycle = period(size, mode);
    long phase = position < 0 ? position + cycle : position;
    if (phase < 0 || phase >= cycle) phase = modulo(phase, cycle);
    if (phase < size) return (Run){phase, 1, size - phase};
    return (Run){cycle - phase - (mode == SYMMETRIC), -1, cycle - phase};
}

// Where the output row that is number `row` over the first `rank` axes reads the source and fill.
typedef struct {
    bool is_read;
    long source, fill;
} Place;

Place locate(global const Plan *plan, long rank, long row) {
    Place place = {true, plan->offset, 0};
    for (long a = rank - 1; a >= 0; a--) {
        Axis axis = axes_of(plan)[a];
        long outer = a ? divide(row, axis.length) : 0;
        long coordinate = row - outer * axis.length;
        long index = fold(axis.start + coordinate, axis.size, plan->mode).index;
        place.is_read &= index >= 0;
        place.source += index * axis.stride;
        place.fill += coordinate * axis.fill_stride;
        row = outer;
    }
    return place;
}
