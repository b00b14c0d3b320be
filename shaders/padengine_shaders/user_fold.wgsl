// The index that `position` reads on an axis of `size` cells, or -1 where it takes the fill.
fn padengine_fold(position: i32, size: i32, mode: i32) -> i32 {
    if (0 <= position && position < size) { return position; }
    let rule = padengine_row(mode);  // The period is x * size + y, the mirror z * size + w.
    if (rule.x != 0 && size <= 1) { return size - 1; }
    let mirror = rule.z * size + rule.w;
    if (rule.x == 0) { return select(mirror, min(mirror, 0), position < 0); }
    // Unsigned, since drivers differ on a negative remainder, and a period may pass 2^31.
    let period = bitcast<u32>(rule.x * size + rule.y);
    let rest = u32(select(position, ~position, position < 0)) % period;
    let phase = select(rest, period - 1u - rest, position < 0);
    return i32(select(bitcast<u32>(mirror) - phase, phase, phase < u32(size)));
}
