// The gradient: each lane of dx sums, in memory order, the lanes of dy that read it. See sums.py.

#define LANES (16 / (uint)sizeof(Stored))

typedef struct { SumAxis axes[MOST_AXES]; Section sections[3 * MOST_AXES]; } Listed;
typedef global const Listed *Records;

// The outputs from `next` up to `stop` that read one cell. The distance from one to the next is
// `gap` and `step - gap` by turns.
typedef struct { uint next, stop, gap, step; } Readers;

// How far into the section lies its first output that has this phase.
INLINE uint offset_of(Section s, uint phase) {
    return phase - s.phase + (phase < s.phase ? s.period : 0);
}

INLINE Readers readers(Section s, uint cell) {
    if (!s.period) return (Readers){cell == s.phase ? s.begin : s.stop, s.stop, 1, 2};
    uint direct = offset_of(s, cell), image = offset_of(s, s.mirror - cell);
    bool has_image = s.mirror - cell - s.size < s.period - s.size;
    if (!has_image) return (Readers){s.begin + direct, s.stop, s.period, 2 * s.period};
    return (Readers){s.begin + min(direct, image), s.stop, abs_diff(direct, image), s.period};
}

INLINE bool is_sole(SumAxis axis, uint cell) { return cell - axis.sole_low < axis.sole_count; }

INLINE uint own_term(SumAxis axis, uint cell) {
    return (cell - axis.sole_low + axis.first_reader) * axis.stride;
}

#define FOR_READERS(r, axis, cell) \
    for (uint s = axis.first_section; s < axis.section_stop; s++) \
        for (Readers r = readers(records->sections[s], cell); r.next < r.stop; \
             r.next += r.gap, r.gap = r.step - r.gap)

// Each `add_` function adds to `count` neighbouring sums, whose terms lie side by side in dy.
INLINE void add_term(Sum *sums, uint count, global const Stored *term) {
#pragma unroll
    for (uint k = 0; k < LANES; k++)
        if (k < count) sums[k] = plus(sums[k], widen(term + k));
}

INLINE void add_row(
    Sum *sums, uint count, SumAxis columns, Records records, global const Stored *row, uint column
) {
    if (is_sole(columns, column)) add_term(sums, count, row + own_term(columns, column));
    else FOR_READERS(r, columns, column) add_term(sums, count, row + r.next * columns.stride);
}

// Where one term of a plane's outer axes lies, how many such terms there are, and where in dx the
// plane lies.
typedef struct { uint at, count, sums; } Outer;

INLINE uint count_from(uint first, Readers r) {
    return first < r.stop ? (r.stop - 1 - first) / r.step + 1 : 0;
}

INLINE uint count_of(Readers r) { return count_from(r.next, r) + count_from(r.next + r.gap, r); }

// Counts the readers of `cell` on an outer axis, and finds reader number `digits % count`. It uses
// slow division, but runs only for cells that the border of a third padded axis affects.
INLINE Outer outer_reader(SumAxis axis, Records records, uint cell, uint digits) {
    Outer found = {0, 0, 0};
    for (uint s = axis.first_section; s < axis.section_stop; s++)
        found.count += count_of(readers(records->sections[s], cell));
    uint digit = digits % max(found.count, 1u);
    for (uint s = axis.first_section; s < axis.section_stop; s++) {
        Readers r = readers(records->sections[s], cell);
        uint count = count_of(r);
        if (digit < count) found.at = r.next + (digit >> 1) * r.step + (digit & 1) * r.gap;
        digit -= count;
    }
    return found;
}

INLINE Outer outer_term(Sums p, Records records, uint plane, uint term) {
    Outer outer = {p.terms, 1, p.sums};
    for (uint a = 0; a < p.outer_axes; a++) {
        SumAxis axis = records->axes[a];
        uint rest = divide(plane, axis.size), cell = plane - rest * axis.size.value;
        plane = rest;
        outer.sums += cell * axis.sum_stride;
        if (is_sole(axis, cell)) {
            outer.at += own_term(axis, cell);
            continue;
        }
        Outer own = outer_reader(axis, records, cell, term / max(outer.count, 1u));
        outer = (Outer){outer.at + own.at * axis.stride, outer.count * own.count, outer.sums};
    }
    outer.sums += plane * p.batch_sum_stride;
    return (Outer){outer.at + plane * p.batch_stride, outer.count, outer.sums};
}

// A lane of dx, with the first of its plane's outer terms.
typedef struct { uint inner, column, row, plane; Outer outer; } Place;

INLINE Place place_of(Sums p, Records records, uint lane) {
    uint cell = divide(lane, p.item), row = divide(cell, p.columns.size);
    uint plane = divide(row, p.rows.size);
    return (Place){
        lane - cell * p.item.value, cell - row * p.columns.size.value,
        row - plane * p.rows.size.value, plane, outer_term(p, records, plane, 0),
    };
}

INLINE bool is_read_once(Sums p, Place at) {
    return is_sole(p.columns, at.column) & is_sole(p.rows, at.row) & (at.outer.count == 1);
}

INLINE uint only_term(Sums p, Place at) {
    return at.outer.at + own_term(p.rows, at.row) + own_term(p.columns, at.column) + at.inner;
}

INLINE void add_plane(
    Sum *sums, uint count, Sums p, Records records, global const Stored *plane, Place at
) {
    if (is_sole(p.rows, at.row))
        add_row(sums, count, p.columns, records, plane + own_term(p.rows, at.row), at.column);
    else FOR_READERS(r, p.rows, at.row)
        add_row(sums, count, p.columns, records, plane + r.next * p.rows.stride, at.column);
}

INLINE void add_terms(
    Sum *sums, uint count, Sums p, Records records, global const Stored *dy, Place at
) {
    if (!at.outer.count) return;
    for (uint term = 1;; term++) {
        add_plane(sums, count, p, records, dy + (at.outer.at + at.inner), at);
        if (term == at.outer.count) return;
        at.outer.at = outer_term(p, records, at.plane, term).at;
    }
}

kernel void sum_groups(LAUNCH_PARAMETERS, SUMS_PARAMETERS) {
    Sums p = SUMS_ARGUMENTS;
    uint lane = (uint)get_global_id(0) * LANES;
    if (lane >= p.lanes) return;
    Records records = RECORDS(Listed);
    global const Stored *dy = INPUT(Stored);
    global Stored *results = OUTPUT(Stored) + lane;
    Place at = place_of(p, records, lane);
    uint along = (at.column - p.columns.sole_low) * p.item.value + at.inner;
    bool is_run = is_sole(p.columns, at.column)
        & (along + LANES <= p.columns.sole_count * p.item.value);
    if (is_run & is_read_once(p, at)) {
        *(global Group *)results = canonical(load_group(dy + only_term(p, at)));
    } else if (is_run | (at.inner + LANES <= p.item.value)) {
        Sum sums[LANES] = {0};
        add_terms(sums, LANES, p, records, dy, at);
#pragma unroll
        for (uint k = 0; k < LANES; k++) results[k] = narrow(sums[k]);
    } else {
#pragma nounroll
        for (uint k = 0, count = min(LANES, p.lanes - lane); k < count; k++) {
            at = place_of(p, records, lane + k);
            Sum sum = 0;
            if (is_read_once(p, at)) add_term(&sum, 1, dy + only_term(p, at));
            else add_terms(&sum, 1, p, records, dy, at);
            results[k] = narrow(sum);
        }
    }
}

kernel void accumulate(LAUNCH_PARAMETERS, SUMS_PARAMETERS) {
    Sums p = SUMS_ARGUMENTS;
    if (get_global_id(0) >= p.lanes) return;
    Records records = RECORDS(Listed);
    Place at = place_of(p, records, get_global_id(0));
    uint lane = at.inner + at.column * p.columns.sum_stride + at.row * p.rows.sum_stride;
    global Sum *result = OUTPUT(Sum) + (at.outer.sums + lane);
    Sum sum = *result;
    add_terms(&sum, 1, p, records, INPUT(Stored), at);
    if (sizeof(Stored) == sizeof(Sum)) *(global Stored *)result = narrow(sum);
    else *result = sum;
}

// The lanes of this work item's word, or its one float64.
#define PER_WORD (sizeof(Stored) == 2 ? 2u : 1u)
#define FOR_OWN(k) \
    for (size_t n = 0, k = get_global_id(0) * PER_WORD; n < PER_WORD && k < lanes; n++, k++)

kernel void round_sums(LAUNCH_PARAMETERS, uint lanes) {
    FOR_OWN(k) OUTPUT(Stored)[k] = narrow(INPUT(Sum)[k]);
}

kernel void add(LAUNCH_PARAMETERS, uint lanes) {
    global const Stored *a = INPUT(Stored), *b = (global const Stored *)(extra + extra_begin);
    FOR_OWN(k) OUTPUT(Stored)[k] = narrow(plus(plus(0, widen(a + k)), widen(b + k)));
}
