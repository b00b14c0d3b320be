// The index that `position` reads on an axis of `size` cells, or -1 where it takes the fill.
long padengine_fold(long position, long size, int mode) {
    if (0 <= position && position < size) return position;
    long4 rule = padengine_row(mode);  // The period is x * size + y, the mirror z * size + w.
    if (rule.x && size <= 1) return size - 1;
    long period = rule.x * size + rule.y, mirror = rule.z * size + rule.w;
    if (!period) return position < 0 ? min(mirror, 0L) : mirror;
    long phase = position < 0 ? period - 1 - ~position % period : position % period;
    return phase < size ? phase : mirror - phase;
}
