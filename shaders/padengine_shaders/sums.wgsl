// The gradient: each lane of dx sums, in memory order, the lanes of dy that read it. See sums.py.

@group(1) @binding(0) var<storage, read> dy: array<u32>;

const LANES = 16u / LANE_BYTES;

fn term_at(lane: u32) -> vec2<u32> {
    if LANE == FLOAT64 { return vec2(dy[2u * lane], dy[2u * lane + 1u]); }
    if LANE == FLOAT32 { return vec2(dy[lane], 0u); }
    return vec2(widen((dy[lane >> 1u] >> ((lane & 1u) * 16u)) & 0xFFFFu), 0u);
}

// The outputs from `next` up to `stop` that read one cell. The distance from one to the next is
// `gap` and `step - gap` by turns.
struct Readers { next: u32, stop: u32, gap: u32, step: u32 }

// How far into the section lies its first output that has this phase.
fn offset_of(s: Section, phase: u32) -> u32 {
    return phase - s.phase + select(0u, s.period, phase < s.phase);
}

fn readers(s: Section, cell: u32) -> Readers {
    if s.period == 0u { return Readers(select(s.stop, s.begin, cell == s.phase), s.stop, 1u, 2u); }
    let direct = offset_of(s, cell);
    let has_image = s.mirror - cell - s.size < s.period - s.size;
    if !has_image { return Readers(s.begin + direct, s.stop, s.period, 2u * s.period); }
    let image = offset_of(s, s.mirror - cell);
    let first = min(direct, image);
    return Readers(s.begin + first, s.stop, max(direct, image) - first, s.period);
}

fn advanced(r: Readers) -> Readers {
    return Readers(r.next + r.gap, r.stop, r.step - r.gap, r.step);
}

fn is_sole(axis: SumAxis, cell: u32) -> bool { return cell - axis.sole_low < axis.sole_count; }

fn own_reader(axis: SumAxis, cell: u32) -> u32 { return cell - axis.sole_low + axis.first_reader; }

// A cell with a sole reader has one section.
fn sections_of(axis: SumAxis, cell: u32) -> u32 {
    return select(axis.section_stop - axis.first_section, 1u, is_sole(axis, cell));
}

fn readers_in(axis: SumAxis, section: u32, cell: u32) -> Readers {
    let own = own_reader(axis, cell);
    if is_sole(axis, cell) { return Readers(own, own + 1u, 1u, 2u); }
    return readers(uniforms.sections[axis.first_section + section], cell);
}

// Where one term of a plane's outer axes lies, how many such terms there are, and where in dx the
// plane lies.
struct Outer { at: u32, count: u32, sums: u32 }

fn count_from(first: u32, r: Readers) -> u32 {
    return select(0u, (r.stop - 1u - first) / r.step + 1u, first < r.stop);
}

fn count_of(r: Readers) -> u32 { return count_from(r.next, r) + count_from(r.next + r.gap, r); }

// Counts the readers of `cell` on an outer axis, and finds reader number `digits % count`. It uses
// slow division, but runs only for cells that the border of a third padded axis affects.
fn outer_reader(axis: SumAxis, cell: u32, digits: u32) -> Outer {
    var found = Outer(0u, 0u, 0u);
    for (var s = axis.first_section; s < axis.section_stop; s++) {
        found.count += count_of(readers(uniforms.sections[s], cell));
    }
    var digit = digits % max(found.count, 1u);
    for (var s = axis.first_section; s < axis.section_stop; s++) {
        let r = readers(uniforms.sections[s], cell);
        let count = count_of(r);
        if digit < count { found.at = r.next + (digit >> 1u) * r.step + (digit & 1u) * r.gap; }
        digit -= count;
    }
    return found;
}

fn outer_term(plane: u32, term: u32) -> Outer {
    let p = uniforms.header;
    var outer = Outer(p.terms, 1u, p.sums);
    var number = plane;
    for (var a = 0u; a < p.outer_axes; a++) {
        let axis = uniforms.axes[a];
        let rest = divide(number, axis.size);
        let cell = number - rest * axis.size.value;
        var own = Outer(own_reader(axis, cell), 1u, 0u);
        if !is_sole(axis, cell) { own = outer_reader(axis, cell, term / max(outer.count, 1u)); }
        let sums = outer.sums + cell * axis.sum_stride;
        outer = Outer(outer.at + own.at * axis.stride, outer.count * own.count, sums);
        number = rest;
    }
    outer.sums += number * p.batch_sum_stride;
    return Outer(outer.at + number * p.batch_stride, outer.count, outer.sums);
}

// A lane of dx, with the first of its plane's outer terms.
struct Place { inner: u32, column: u32, row: u32, plane: u32, outer: Outer }

fn place_of(lane: u32) -> Place {
    let p = uniforms.header;
    let cell = divide(lane, p.item);
    let row = divide(cell, p.columns.size);
    let plane = divide(row, p.rows.size);
    return Place(
        lane - cell * p.item.value, cell - row * p.columns.size.value,
        row - plane * p.rows.size.value, plane, outer_term(plane, 0u),
    );
}

fn is_read_once(at: Place) -> bool {
    let p = uniforms.header;
    return is_sole(p.columns, at.column) && is_sole(p.rows, at.row) && at.outer.count == 1u;
}

fn only_term(at: Place) -> u32 {
    let p = uniforms.header;
    let row = at.outer.at + own_reader(p.rows, at.row) * p.rows.stride;
    return row + own_reader(p.columns, at.column) * p.columns.stride + at.inner;
}

// Each `add_` function adds to `count` neighbouring sums, whose terms lie side by side in dy.
var<private> sums: array<vec2<u32>, LANES>;

fn add_row(count: u32, first: u32, column: u32) {
    let columns = uniforms.header.columns;
    for (var s = 0u; s < sections_of(columns, column); s++) {
        for (var r = readers_in(columns, s, column); r.next < r.stop; r = advanced(r)) {
            let term = first + r.next * columns.stride;
            for (var k = 0u; k < count; k++) { sums[k] = plus(sums[k], term_at(term + k)); }
        }
    }
}

fn add_terms(count: u32, at: Place) {
    let rows = uniforms.header.rows;
    for (var term = 0u; term < at.outer.count; term++) {
        var first = at.outer.at;
        if term > 0u { first = outer_term(at.plane, term).at; }
        for (var s = 0u; s < sections_of(rows, at.row); s++) {
            for (var r = readers_in(rows, s, at.row); r.next < r.stop; r = advanced(r)) {
                add_row(count, first + at.inner + r.next * rows.stride, at.column);
            }
        }
    }
}
