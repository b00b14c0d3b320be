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

// Writes output items `first` to `stop`.
void write_runs(
    global const Runs *p, global const uchar *x, global uchar *out, long first, long stop
) {
    RunAxis last = axes_of(p)[p->rank - 1];
    long item = p->item, row = quotient(first, last.length), column = first - row * last.length;
    for (global uchar *target = out + first * item; first < stop; row++, column = 0) {
        Place place = locate(p, p->rank - 1, row);
        long row_stop = min(last.length, column + stop - first);
        first += row_stop - column;
        while (column < row_stop) {
            Run run = fold(last, column);
            long count = place.is_read ? min(run.count, row_stop - column) : row_stop - column;
            long at = place.source + run.index * last.stride, step = run.direction * last.stride;
            if (!place.is_read || run.index < 0) {
                count = last.fill_stride ? 1 : count;
                long fill = place.fill + column * last.fill_stride;
                repeat(target, fill_of(p) + fill, item, count * item);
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

// For long rows.
kernel void pad_runs(LAUNCH_PARAMETERS) {
    global const Runs *p = RECORDS(Runs);
    long first = get_global_id(0) * p->grain;
    write_runs(p, INPUT(uchar), output, first, min(first + p->grain, p->nbytes / p->item));
}

// One 16-byte shuffle. It may write past its own bytes, which the next one overwrites.
typedef struct {
    char16 picks;
    uchar16 fill;
    long target, source;
} Step;

// Cover `nbytes` of output from item `first` on, greedily. Returns 0 if that takes too many steps.
int plan_steps(global const Runs *p, long first, int nbytes, long base, Step *steps) {
    long offsets[LARGEST_SUBARRAY];
    for (int byte = 0; byte < nbytes; byte++) {
        Place place = locate(p, p->rank, first + byte / p->item);
        offsets[byte] = place.is_read ? place.source + byte % p->item - base : -1;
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
            fill[k] = fill_of(p)[(begin + k) % p->item];
        }
        steps[count++] = (Step){vload16(0, picks), vload16(0, fill), begin, high < 0 ? 0 : low};
    }
    return count;
}

// For short rows. A subarray is all that lies inside the first `outer` axes: a pixel, a row or a
// small plane. All are padded alike, so one list of shuffles serves, for `group` of them at a time.
kernel void pad_shuffles(LAUNCH_PARAMETERS) {
    global const Runs *p = RECORDS(Runs);
    global const uchar *x = INPUT(uchar), *x_end = x + p->source_end;
    long outer = p->outer, items = p->items, group = p->group;
    RunAxis axis = axes_of(p)[outer - 1];
    long width = items * p->item, next = get_global_id(0) * p->grain;
    long stop = min(next + p->grain, p->nbytes / width), reach = 0;
    Step steps[MOST_STEPS];
    int count = -1;
    while (next < stop) {
        long row = quotient(next, axis.length), column = next - row * axis.length;
        Place place = locate(p, outer - 1, row);
        Run run = fold(axis, column);
        long end = next + min(min(run.count, axis.length - column), stop - next);
        long at = place.source + run.index * axis.stride;
        if (place.is_read && run.direction == 1 && next + group <= end) {
            if (count < 0) {
                count = plan_steps(p, next * items, group * width, at, steps);
                for (int s = 0; s < count; s++) reach = max(reach, steps[s].source + 16);
            }
            // No shuffle may read past the source, or write another work item's bytes.
            long last = min(end - group, stop - group - (15 + width) / width);
            global const uchar *from = x + at;
            global uchar *to = output + next * width;
            for (; count && next <= last && from + reach <= x_end; next += group) {
                for (int s = 0; s < count; s++) {
                    uchar16 data = ((global const Bytes16 *)(from + steps[s].source))->bytes;
                    data = select(SHUFFLE(data, steps[s].picks), steps[s].fill, steps[s].picks);
                    ((global Bytes16 *)(to + steps[s].target))->bytes = data;
                }
                from += group * axis.stride;
                to += group * width;
            }
        }
        if (next < end) write_runs(p, x, output, next * items, end * items);
        next = end;
    }
}
