// Dense slots: neighbouring invocations write neighbouring groups of 16 bytes. See cursor.py.
// The host declares UNIT and CELL, as they are in the header. The entry point is in
// stack_groups.wgsl or stack_words.wgsl.

@group(1) @binding(0) var<storage, read> x: array<u32>;

const UNITS = 16u / UNIT;
const BITS = 8u * UNIT;

fn source_word(at: u32) -> u32 { return x[at >> 2u]; }

fn span_of(first: u32, axis: u32) -> Span {
    let line = table_line(first + axis);
    return Span(line.x, line.y, line.z, line.w);
}

fn next_unit() -> u32 {
    if c.left == 0u {
        if c.column == uniforms.axes[0].length.value {
            c.row_number++;
            c.row = row_at(c.row_number);
            c.column = 0u;
        }
        begin_run();
    }
    c.left--;
    return along_run(c.is_filled, true, UNIT, CELL);
}

fn word_in_run(is_filled: bool, has_channels: bool) -> u32 {
    var word = 0u;
    for (var bit = 0u; bit < 32u; bit += BITS) {
        word |= along_run(is_filled, has_channels, UNIT, CELL) << bit;
    }
    return word;
}

// A group that lies within one run. With no branch between them, its loads can overlap.
fn group_in_run(is_filled: bool, has_channels: bool) -> vec4<u32> {
    let first = word_in_run(is_filled, has_channels);
    let second = word_in_run(is_filled, has_channels);
    let third = word_in_run(is_filled, has_channels);
    return vec4(first, second, third, word_in_run(is_filled, has_channels));
}

fn next_group() -> vec4<u32> {
    if c.left >= UNITS {
        if c.is_filled { return group_in_run(true, true); }
        if uniforms.header.channels.length.value > 1u { return group_in_run(false, true); }
        return group_in_run(false, false);
    }
    var words = vec4(0u);
    for (var number = 0u; number < 4u; number++) {
        var word = 0u;
        for (var bit = 0u; bit < 32u; bit += BITS) { word |= next_unit() << bit; }
        words = vec4(words.yzw, word);
    }
    return words;
}
