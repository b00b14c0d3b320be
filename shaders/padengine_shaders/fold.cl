// The index map, for pad_runs.cl. The host declares the records: see padengine_opencl/_runs.py.

#define ENDLESS (1L << 62)

global const RunAxis *axes_of(global const Runs *p) { return (global const RunAxis *)(p + 1); }

global const uchar *fill_of(global const Runs *p) {
    return (global const uchar *)(axes_of(p) + p->rank);
}

// Most numbers fit 32 bits, where division is several times faster.
long quotient(long a, long b) { return (a | b) >> 32 ? a / b : (long)((uint)a / (uint)b); }

long modulo(long a, long b) {
    long rest = a % b;
    return rest < 0 ? rest + b : rest;
}

// `count` outputs whose source index moves by `direction`. Index -1 takes the fill.
typedef struct { long index, direction, count; } Run;

// The run that begins at `output`.
__attribute__((always_inline)) Run fold(RunAxis axis, long output) {
    long position = axis.start + output, size = axis.size;
    if (0 <= position && position < size) return (Run){position, 1, size - position};
    Rule rule = position < 0 ? axis.before : axis.after;
    if (!rule.period && position < 0) return (Run){min(rule.mirror, 0L), 0, -position};
    if (!rule.period) return (Run){rule.mirror, 0, ENDLESS};
    long phase = position + (position < 0 ? rule.period : 0);
    if (phase < 0 || phase >= rule.period) phase = modulo(phase, rule.period);
    if (phase < size) return (Run){phase, 1, size - phase};
    return (Run){rule.mirror - phase, -1, rule.period - phase};
}

// The offsets of an output row in the source and in the fill. Unless `is_read`, it is all fill.
typedef struct { bool is_read; long source, fill; } Place;

// `row` is a row-major index over the first `rank` axes.
Place locate(global const Runs *p, long rank, long row) {
    Place place = {true, 0, 0};
    for (long a = rank - 1; a >= 0; a--) {
        RunAxis axis = axes_of(p)[a];
        long outer = a ? quotient(row, axis.length) : 0, output = row - outer * axis.length;
        long index = fold(axis, output).index;
        place.is_read &= index >= 0;
        place.source += index * axis.stride;
        place.fill += output * axis.fill_stride;
        row = outer;
    }
    return place;
}
