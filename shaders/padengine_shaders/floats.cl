// Adding floats of one type, by the rule for sums under "Gradients" in docs/guide.md.
// The host defines one of FLOAT16, BFLOAT16, FLOAT32 and FLOAT64, and KEEPS_SUBNORMALS as 0 or 1.
// `Stored` is a lane's bits, and `Group` is 16 bytes of them.

#if defined(FLOAT64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef ulong Stored;
typedef ulong2 Group;
typedef double Sum;
#define load_group(at) vload2(0, at)
#define INFINITE (0x7FFUL << 52)
#define QUIET_NAN (0xFFFUL << 51)
INLINE Sum widen(global const Stored *at) { return as_double(*at); }
INLINE Stored narrow(Sum sum) { return isnan(sum) ? QUIET_NAN : as_ulong(sum); }
#else
typedef float Sum;
INLINE uint bits_of(Sum sum) { return isnan(sum) ? 0x7FC00000 : as_uint(sum); }
#endif

#if defined(FLOAT32)
typedef uint Stored;
typedef uint4 Group;
#define load_group(at) vload4(0, at)
#define INFINITE 0x7F800000
#define QUIET_NAN 0x7FC00000
INLINE Sum widen(global const Stored *at) { return as_float(*at); }
INLINE Stored narrow(Sum sum) { return bits_of(sum); }
#elif !defined(FLOAT64)
typedef ushort Stored;
typedef ushort8 Group;
#define load_group(at) vload8(0, at)
#endif

#if defined(BFLOAT16)
#define INFINITE 0x7F80
#define QUIET_NAN 0x7FC0
INLINE Sum widen(global const Stored *at) { return as_float((uint)*at << 16); }
INLINE Stored narrow(Sum sum) { return (bits_of(sum) + 0x7FFF + (bits_of(sum) >> 16 & 1)) >> 16; }
#elif defined(FLOAT16)
#define INFINITE 0x7C00
#define QUIET_NAN 0x7E00
INLINE Sum widen(global const Stored *at) { return vload_half(0, (global const half *)at); }
INLINE Stored narrow(Sum sum) {
    Stored bits;
    vstore_half_rte(sum, 0, (private half *)&bits);
    return isnan(sum) ? QUIET_NAN : bits;
}
#endif

// Sums of one term each: -0 becomes +0, and every NaN the same one.
INLINE Group canonical(Group terms) {
    Group magnitudes = terms << 1 >> 1, number = select(terms, (Group)0, magnitudes == (Group)0);
    return select(number, (Group)QUIET_NAN, magnitudes > (Group)INFINITE);
}

#if !KEEPS_SUBNORMALS && !defined(FLOAT64)
// This device flushes subnormals to zero. So two tiny terms are scaled by 2^64, added, and scaled
// back. Next to a larger term, a subnormal is under half the last place, so flushing is harmless.
INLINE float enlarged(uint bits) {
    if (bits & 0x7F800000) return as_float(bits + (64 << 23));
    return as_float(as_uint((bits & 0x7FFFFF) * 0x1p-85f) | (bits & 0x80000000));
}

INLINE Sum plus(Sum a, Sum b) {
    if (max(as_uint(a) << 1, as_uint(b) << 1) >> 24 >= 32) return a + b;
    float sum = enlarged(as_uint(a)) + enlarged(as_uint(b));
    if (fabs(sum) >= 0x1p-62f) return as_float(as_uint(sum) - (64 << 23));
    return as_float((uint)(fabs(sum) * 0x1p85f) | (as_uint(sum) & 0x80000000));
}
#else
INLINE Sum plus(Sum a, Sum b) { return a + b; }
#endif
