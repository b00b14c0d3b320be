// The pad for CPU devices: each work item copies a long stretch of the output, run by run.

typedef struct __attribute__((packed)) { uint8 bytes; } Bytes32;
typedef struct __attribute__((packed)) { uchar16 bytes; } Bytes16;
typedef struct __attribute__((packed)) { uint bytes; } Bytes4;
#define MOVE(Type, at) (*(global Type *)(target + (at)) = *(global const Type *)(source + (at)))
#define MOST_STEPS 64

// PoCL's own `shuffle` moves one byte at a time.
#ifdef __SSSE3__
#define SHUFFLE(data, picks) as_uchar16(__builtin_ia32_pshufb128(as_char16(data), picks))
#else
#define SHUFFLE(data, picks) shuffle(data, as_uchar16(picks))
#endif

__attribute__((always_inline)) void copy(global uchar *target, global const uchar *source, long n) {
    if (n >= 32) {
        for (long at = 0; at < n - 32; at += 32) MOVE(Bytes32, at);
        MOVE(Bytes32, n - 32);
    } else if (n >= 4) {
        for (long at = 0; at < n - 4; at += 4) MOVE(Bytes4, at);
        MOVE(Bytes4, n - 4);
    } else {
        for (long at = 0; at < n; at++) target[at] = source[at];
    }
}

void repeat(global uchar *target, global const uchar *source, long width, long nbytes) {
    copy(target, source, width);
    for (long done = width; done < nbytes; done *= 2)
        copy(target + done, target, min(done, nbytes - done));
}

// Output items `first` to `stop`. It wins on long rows.
void write_runs(
    global const Plan *plan, global const uchar *x, global uchar *out, long first, long stop
) {
    Axis last = axes_of(plan)[plan->rank - 1];
    long item = plan->item, row = divide(first, last.length), column = first - row * last.length;
    for (global uchar *target = out + first * item; first < stop; row++, column = 0) {
        Place place = locate(plan, plan->rank - 1, row);
        long row_stop = min(last.length, column + stop - first);
        first += row_stop - column;
        while (column < row_stop) {
            Run run = fold(last.start + column, last.size, plan->mode);
            long count = place.is_read ? min(run.count, row_stop - column) : row_stop - column;
            long at = place.source + run.index * last.stride, step = run.direction * last.stride;
            if (!place.is_read || run.index < 0) {
                count = last.fill_stride ? 1 : count;
                long fill = place.fill + column * last.fill_stride;
                repeat(target, pattern_of(plan) + fill, plan->period, count * item);
            } else if (step == item) {
                copy(target, x + at, count * item);
            } else {
                for (long k = 0; k < count; k++) copy(target + k * item, x + at + k * step, item);
            }
            target += count * item;
            column += count;
        }
    }
}

kernel void pad(LAUNCH_PARAMETERS) {
    global const Plan *plan = RECORDS(Plan);
    long first = get_global_id(0) * plan->share;
    write_runs(plan, input, output, first, min(first + plan->share, plan->nbytes / plan->item));
}

// One 16-byte shuffle of a stamp. It may spill past its own bytes, which the next overwrites.
typedef struct {
    char16 picks;
    uchar16 fill;
    long target, source;
} Step;

// Cover `nbytes` of output from item `first` on, greedily. Returns 0 if that takes too many steps.
int plan_steps(global const Plan *plan, long first, int nbytes, long base, Step *steps) {
    long offsets[STAMP_BYTES];
    for (int byte = 0; byte < nbytes; byte++) {
        Place place = locate(plan, plan->rank, first + byte / plan->item);
        offsets[byte] = place.is_read ? place.source + byte % plan->item - base : -1;
    }
    int count = 0;
    for (int begin = 0, end = 0; begin < nbytes; begin = end) {
        if (count == MOST_STEPS) return 0;
        long low = ENDLESS, high = -1;
        for (; end < min(begin + 16, nbytes); end++) {
            if (offsets[end] < 0) continue;
            if (max(high, offsets[end]) - min(low, offsets[end]) >= 16) break;
            low = min(low, offsets[end]);
            high = max(high, offsets[end]);
        }
        char picks[16];
        uchar fill[16];
        for (int k = 0; k < 16; k++) {
            picks[k] = begin + k < end && offsets[begin + k] >= 0 ? offsets[begin + k] - low : -1;
            fill[k] = pattern_of(plan)[(begin + k) % plan->period];
        }
        steps[count++] = (Step){vload16(0, picks), vload16(0, fill), begin, high < 0 ? 0 : low};
    }
    return count;
}

// A stamp is the block under the first `outer` axes, of `items` items: a pixel, a short row or a
// small plane. One list of shuffles serves `group` stamps at a time. It wins on short rows.
kernel void pad_stamps(LAUNCH_PARAMETERS) {
    global const Plan *plan = RECORDS(Plan);
    global const uchar *x = input;
    global uchar *out = output;
    long share = plan->share, outer = plan->outer, items = plan->items, group = plan->group;
    long source_end = plan->source_end;
    Axis axis = axes_of(plan)[outer - 1];
    long width = items * plan->item, stamp = get_global_id(0) * share;
    long stop = min(stamp + share, plan->nbytes / width), reach = 0;
    Step steps[MOST_STEPS];
    int count = -1;
    while (stamp < stop) {
        long row = divide(stamp, axis.length), column = stamp - row * axis.length;
        Place place = locate(plan, outer - 1, row);
        Run run = fold(axis.start + column, axis.size, plan->mode);
        long end = stamp + min(min(run.count, axis.length - column), stop - stamp);
        long at = place.source + run.index * axis.stride;
        if (place.is_read && run.direction == 1 && stamp + group <= end) {
            if (count < 0) {
                count = plan_steps(plan, stamp * items, group * width, at, steps);
                for (int s = 0; s < count; s++) reach = max(reach, steps[s].source + 16);
            }
            // No shuffle may read past the source, or spill into another work item's share.
            long last = min(end - group, stop - group - (15 + width) / width);
            for (; count && stamp <= last && at + reach <= source_end; stamp += group) {
                for (int s = 0; s < count; s++) {
                    uchar16 data = ((global const Bytes16 *)(x + at + steps[s].source))->bytes;
                    uchar16 picked = SHUFFLE(data, steps[s].picks);
                    global Bytes16 *to = (global Bytes16 *)(out + stamp * width + steps[s].target);
                    to->bytes = select(picked, steps[s].fill, steps[s].picks);
                }
                at += group * axis.stride;
            }
        }
        if (stamp < end) write_runs(plan, x, out, stamp * items, end * items);
        stamp = end;
    }
}
