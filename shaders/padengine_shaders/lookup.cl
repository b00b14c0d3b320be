// Requantising: each element, of type Unit, goes through a table that the host computed.

kernel void lookup(global const Unit *x, global const Unit *table, global Unit *out, long count) {
    long index = get_global_id(0);
    if (index < count) out[index] = table[x[index]];
}
