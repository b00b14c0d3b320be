// Exact float sums on bit patterns. The host defines LANE as one of the four types below.
// A sum is (low, high) for float64, and (float32 bits, 0) otherwise. Every NaN is the same NaN.

const FLOAT16 = 0u;
const BFLOAT16 = 1u;
const FLOAT32 = 2u;
const FLOAT64 = 3u;
const SIGN = 0x80000000u;

fn enlarged(bits: u32) -> f32 {
    let tiny = bitcast<u32>(f32(bits & 0x7FFFFFu) * 0x1p-85f) | (bits & SIGN);
    return bitcast<f32>(select(bits + (64u << 23u), tiny, (bits & 0x7F800000u) == 0u));
}

// A device may flush subnormals, so tiny terms are added 2^64 times larger. Beside a larger term,
// a flushed one is below half its last place and changes nothing.
fn plus32(a: u32, b: u32) -> u32 {
    if max(a & ~SIGN, b & ~SIGN) >= 32u << 23u {
        let sum = bitcast<u32>(bitcast<f32>(a) + bitcast<f32>(b));
        return select(sum, 0x7FC00000u, (sum & ~SIGN) > 0x7F800000u);
    }
    let sum = enlarged(a) + enlarged(b);
    let bits = bitcast<u32>(sum);
    if (bits & ~SIGN) == 0u { return a & b & SIGN; }  // Compilers may drop an added zero.
    if (bits & ~SIGN) >= 65u << 23u { return bits - (64u << 23u); }
    return u32(abs(sum) * 0x1p85f) | (bits & SIGN);
}

fn add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x));
}

fn shift_left(a: vec2<u32>, n: u32) -> vec2<u32> {
    if n >= 32u { return vec2(0u, a.x << (n - 32u)); }
    return vec2(a.x << n, (a.y << n) | (a.x >> 1u >> (31u - n)));
}

fn shift_right(a: vec2<u32>, n: u32) -> vec2<u32> {
    if n >= 32u { return vec2(a.y >> (n - 32u), 0u); }
    return vec2((a.x >> n) | (a.y << 1u << (31u - n)), a.y >> n);
}

// The lowest bit remembers whether anything was shifted out.
fn shift_right_sticky(a: vec2<u32>, n: u32) -> vec2<u32> {
    let kept = shift_right(a, n);
    return vec2(kept.x | u32(any(shift_left(kept, n) != a)), kept.y);
}

fn exponent_of(a: vec2<u32>) -> u32 { return (a.y >> 20u) & 0x7FFu; }

// The 53-bit significand, with three more bits below it for rounding.
fn significand_of(a: vec2<u32>) -> vec2<u32> {
    return shift_left(vec2(a.x, (a.y & 0xFFFFFu) | (u32(exponent_of(a) != 0u) << 20u)), 3u);
}

// IEEE 754 addition in integers, since WebGPU has no float64.
fn plus64(p: vec2<u32>, q: vec2<u32>) -> vec2<u32> {
    let swaps = (q.y & ~SIGN) > (p.y & ~SIGN) || ((q.y & ~SIGN) == (p.y & ~SIGN) && q.x > p.x);
    let a = select(p, q, swaps);
    let b = select(q, p, swaps);
    let subtracts = ((a.y ^ b.y) & SIGN) != 0u;
    if exponent_of(a) == 0x7FFu {
        let is_nan = (a.x | (a.y & 0xFFFFFu)) != 0u || (subtracts && exponent_of(b) == 0x7FFu);
        return select(a, vec2(0u, 0x7FF80000u), is_nan);
    }
    var exponent = max(exponent_of(a), 1u);
    let term = shift_right_sticky(significand_of(b), min(exponent - max(exponent_of(b), 1u), 63u));
    var sum = add64(significand_of(a), select(term, add64(~term, vec2(1u, 0u)), subtracts));
    if all(sum == vec2(0u)) { return vec2(0u, a.y & b.y & SIGN); }
    let zeros = select(countLeadingZeros(sum.y), 32u + countLeadingZeros(sum.x), sum.y == 0u);
    if zeros < 8u {
        sum = shift_right_sticky(sum, 1u);
        exponent += 1u;
    } else {
        let shift = min(zeros - 8u, exponent - 1u);
        sum = shift_left(sum, shift);
        exponent -= shift;
    }
    let rounded = shift_right(add64(sum, vec2(3u + ((sum.x >> 3u) & 1u), 0u)), 3u);
    let high = rounded.y + ((exponent - 1u) << 20u);
    return vec2(select(rounded.x, 0u, high >= 0x7FF00000u), min(high, 0x7FF00000u) | (a.y & SIGN));
}

fn plus(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if LANE == FLOAT64 { return plus64(a, b); }
    return vec2(plus32(a.x, b.x), 0u);
}

// A 16-bit float as float32 bits.
fn widen(half: u32) -> u32 {
    if LANE == BFLOAT16 { return half << 16u; }
    let magnitude = half & 0x7FFFu;
    let normal = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7C00u);
    let wide = select(normal, bitcast<u32>(f32(magnitude) * 0x1p-24f), magnitude < 0x400u);
    return wide | ((half & 0x8000u) << 16u);
}

fn rounded_shift(bits: u32, n: u32) -> u32 {
    return (bits + (1u << (n - 1u)) - 1u + ((bits >> n) & 1u)) >> n;
}

// float32 bits as the nearest 16-bit float, ties to even.
fn narrow(bits: u32) -> u32 {
    if LANE == BFLOAT16 { return rounded_shift(bits, 16u); }
    let magnitude = bits & ~SIGN;
    if magnitude > 0x7F800000u { return 0x7E00u; }
    var half = min(rounded_shift(magnitude - 0x38000000u, 13u), 0x7C00u);
    if magnitude < 0x38800000u {
        half = rounded_shift((magnitude & 0x7FFFFFu) | 0x800000u, min(126u - (magnitude >> 23u), 25u));
    }
    return half | ((bits >> 16u) & 0x8000u);
}
