// The pad for GPUs: neighbouring work items write neighbouring 16-byte groups.
// UNIT is the widest of 1, 4 and 16 bytes that divides every size and stride, and Unit is its type.

kernel void pad(global const Plan *plan, global const Unit *x, global uint4 *out) {
    long first = get_global_id(0) * 16L;
    if (first >= plan->nbytes) return;
    Axis last = axes_of(plan)[plan->rank - 1];
    long item = plan->item;
    long row = divide(first, last.length * item);
    long column = divide(first - row * last.length * item, item);
    long inner = first - (row * last.length + column) * item;
    Place place = locate(plan, plan->rank - 1, row);
    union { uint4 whole; Unit units[16 / UNIT]; } group = {(uint4)0};

#pragma unroll
    for (int k = 0; k < 16 / UNIT; k++) {
        if (first + k * UNIT >= plan->nbytes) continue;
        if (inner == item) {
            inner = 0;
            if (++column == last.length) {
                column = 0;
                place = locate(plan, plan->rank - 1, ++row);
            }
        }
        long index = fold(last.start + column, last.size, plan->mode).index;
        if (place.is_read && index >= 0) {
            group.units[k] = x[(ulong)(place.source + index * last.stride + inner) / UNIT];
        } else {
            long phase = inner - divide(inner, plan->period) * plan->period;
            long at = place.fill + column * last.fill_stride + phase;
            group.units[k] = ((global const Unit *)pattern_of(plan))[(ulong)at / UNIT];
        }
        inner += UNIT;
    }
    out[get_global_id(0)] = group.whole;
}
