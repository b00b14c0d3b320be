// The gradient kernels. One of FLOAT16, BFLOAT16, FLOAT32 and FLOAT64 is defined.
// A sum starts at +0 and takes its terms in memory order, and every NaN becomes the same NaN.

#if defined(FLOAT64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef ulong Stored;
typedef double Sum;
Sum widen(global const Stored *at) { return as_double(*at); }
void narrow(global Stored *at, Sum sum) { *at = isnan(sum) ? 0x7FF8UL << 48 : as_ulong(sum); }
#else
typedef float Sum;
uint bits_of(Sum sum) { return isnan(sum) ? 0x7FC00000 : as_uint(sum); }
#endif

#if defined(FLOAT32)
typedef uint Stored;
Sum widen(global const Stored *at) { return as_float(*at); }
void narrow(global Stored *at, Sum sum) { *at = bits_of(sum); }
#elif defined(BFLOAT16)
typedef ushort Stored;
Sum widen(global const Stored *at) { return as_float((uint)*at << 16); }
void narrow(global Stored *at, Sum sum) {
    *at = (bits_of(sum) + 0x7FFF + (bits_of(sum) >> 16 & 1)) >> 16;
}
#elif defined(FLOAT16)
typedef ushort Stored;
Sum widen(global const Stored *at) { return vload_half(0, (global const half *)at); }
void narrow(global Stored *at, Sum sum) {
    if (isnan(sum)) *at = 0x7E00;
    else vstore_half_rte(sum, 0, (global half *)at);
}
#endif

#if defined(FLUSHES_SUBNORMALS) && !defined(FLOAT64)
// Tiny terms are added 2^64 times larger, where none is subnormal. Beside a larger term, a flushed
// one is below half its last place and changes nothing.
float enlarged(uint bits) {
    if (bits & 0x7F800000) return as_float(bits + (64 << 23));
    return as_float(as_uint((bits & 0x7FFFFF) * 0x1p-85f) | (bits & 0x80000000));
}

Sum plus(Sum a, Sum b) {
    if (max(as_uint(a) << 1, as_uint(b) << 1) >> 24 >= 32) return a + b;
    float sum = enlarged(as_uint(a)) + enlarged(as_uint(b));
    if (fabs(sum) >= 0x1p-62f) return as_float(as_uint(sum) - (64 << 23));
    return as_float((uint)(fabs(sum) * 0x1p85f) | (as_uint(sum) & 0x80000000));
}
#else
Sum plus(Sum a, Sum b) { return a + b; }
#endif

// One work item per lane of dx. Here the plan's `item` and `nbytes` count lanes of dx.
kernel void pad_grad(global const Plan *plan, global const Stored *dy, global Stored *dx) {
    long lane = get_global_id(0);
    if (lane >= plan->nbytes) return;
    long cell = divide(lane, plan->item), inner = lane - cell * plan->item;
    Axis last = axes_of(plan)[plan->rank - 1];
    long row = divide(cell, last.size);
    Readers columns = readers(last, cell - row * last.size, plan->mode);
    Sum sum = 0;
    for (long term = 0, terms = 1; term < terms; term++) {
        long rest = row, digits = term, at = 0, stride = last.length;
        terms = 1;
        for (long a = plan->rank - 2; a >= 0 && terms; a--) {
            Axis axis = axes_of(plan)[a];
            long outer = divide(rest, axis.size);
            Readers r = readers(axis, rest - outer * axis.size, plan->mode);
            long carry = r.count > 1 ? divide(digits, r.count) : digits;
            long digit = digits - carry * r.count;
            at += ((digit & 1 ? r.second : r.first) + (digit >> 1) * r.step) * stride;
            terms *= r.count;
            stride *= axis.length;
            rest = outer;
            digits = carry;
        }
        for (long k = 0; terms && k < columns.count; k++) {
            long column = (k & 1 ? columns.second : columns.first) + (k >> 1) * columns.step;
            sum = plus(sum, widen(dy + (at + column) * plan->item + inner));
        }
    }
    narrow(dx + lane, sum);
}

kernel void add(global const Stored *a, global const Stored *b, global Stored *out, long count) {
    long lane = get_global_id(0);
    if (lane < count) narrow(out + lane, plus(plus(0, widen(a + lane)), widen(b + lane)));
}
