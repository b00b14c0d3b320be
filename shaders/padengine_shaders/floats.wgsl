// Adding floats of one type, by the rule for sums under "Gradients" in docs/guide.md.
// The host defines LANE, the type, and LANE_BYTES.
// WGSL promises no rounding mode, subnormal, infinity or NaN, so there is no float here: all is
// done on the bits. A sum is (low, high) words for float64, and (float32 bits, 0) otherwise.

const FLOAT16 = 0u;
const BFLOAT16 = 1u;
const FLOAT32 = 2u;
const FLOAT64 = 3u;
const SIGN = 0x80000000u;
const INFINITE = 0x7F800000u;

fn rounded_shift(bits: u32, n: u32) -> u32 {
    return (bits + (1u << (n - 1u)) - 1u + ((bits >> n) & 1u)) >> n;
}

// The 24-bit significand, with three more bits below it for rounding.
fn significand32(magnitude: u32) -> u32 {
    return ((magnitude & 0x7FFFFFu) | select(0u, 0x800000u, magnitude >= 0x800000u)) << 3u;
}

// IEEE 754 addition.
fn plus32(p: u32, q: u32) -> u32 {
    let a = max(p & ~SIGN, q & ~SIGN);
    let b = min(p & ~SIGN, q & ~SIGN);
    let sign = select(q, p, (p & ~SIGN) == a) & SIGN;
    let subtracts = (p ^ q) >= SIGN;
    let exponent = max(a >> 23u, 1u);
    let distance = min(exponent - max(b >> 23u, 1u), 31u);
    let kept = significand32(b) >> distance;
    let term = kept | u32((kept << distance) != significand32(b));
    let sum = significand32(a) + select(term, 0u - term, subtracts);
    let carry = sum >> 27u;
    let shift = min(countLeadingZeros(sum) + carry - 5u, exponent - 1u);
    let normal = ((sum >> carry) | (sum & carry)) << shift;
    let bits = min(rounded_shift(normal, 3u) + ((exponent + carry - shift - 1u) << 23u), INFINITE);
    let finite = select(bits | sign, p & q & SIGN, sum == 0u);
    let is_nan = a > INFINITE || (subtracts && b == INFINITE);
    return select(select(finite, a | sign, a == INFINITE), 0x7FC00000u, is_nan);
}

fn add64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x));
}

fn shift_left(a: vec2<u32>, n: u32) -> vec2<u32> {
    if n >= 32u { return vec2(0u, a.x << (n - 32u)); }
    return vec2(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
}

fn shift_right(a: vec2<u32>, n: u32) -> vec2<u32> {
    if n >= 32u { return vec2(a.y >> (n - 32u), 0u); }
    return vec2((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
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
    let zeros = countLeadingZeros(magnitude | 1u);
    let tiny = select((magnitude << (zeros - 8u)) + ((133u - zeros) << 23u), 0u, magnitude == 0u);
    return select(normal, tiny, magnitude < 0x400u) | ((half & 0x8000u) << 16u);
}

// float32 bits as the nearest 16-bit float, ties to even.
fn narrow(bits: u32) -> u32 {
    if LANE == BFLOAT16 { return rounded_shift(bits, 16u); }
    let magnitude = bits & ~SIGN;
    if magnitude > 0x7F800000u { return 0x7E00u; }
    var half = min(rounded_shift(magnitude - 0x38000000u, 13u), 0x7C00u);
    if magnitude < 0x38800000u {
        let shift = min(126u - (magnitude >> 23u), 25u);
        half = rounded_shift((magnitude & 0x7FFFFFu) | 0x800000u, shift);
    }
    return half | ((bits >> 16u) & 0x8000u);
}

fn canonical_bits(terms: vec4<u32>, sign: u32, infinite: u32, nan: u32) -> vec4<u32> {
    let magnitudes = terms & vec4(sign - 1u);
    let number = select(terms, vec4(0u), magnitudes == vec4(0u));
    return select(number, vec4(nan), magnitudes > vec4(infinite));
}

// Sums of one term each: -0 becomes +0, and every NaN the same one.
fn canonical(terms: vec4<u32>) -> vec4<u32> {
    if LANE == FLOAT32 { return canonical_bits(terms, SIGN, INFINITE, 0x7FC00000u); }
    if LANE == FLOAT64 {
        let magnitudes = (terms.yyww & vec4(~SIGN)) | min(terms.xxzz, vec4(1u));
        let number = select(terms, vec4(0u), magnitudes == vec4(0u));
        return select(number, vec2(0u, 0x7FF80000u).xyxy, magnitudes > vec4(0x7FF00000u));
    }
    let infinite = select(0x7C00u, 0x7F80u, LANE == BFLOAT16);
    let nan = select(0x7E00u, 0x7FC0u, LANE == BFLOAT16);
    let low = canonical_bits(terms & vec4(0xFFFFu), 0x8000u, infinite, nan);
    return low | (canonical_bits(terms >> vec4(16u), 0x8000u, infinite, nan) << vec4(16u));
}
