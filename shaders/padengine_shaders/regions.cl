// Any block, a unit for each work item. See cursor.py.

kernel void regions(LAUNCH_PARAMETERS, GRID_PARAMETERS) {
    Grid p = GRID_ARGUMENTS;
    uint number = p.first_unit + get_global_id(0);
    if (number >= p.stop_unit) return;
    global const uchar *x = p.is_in_place ? OUTPUT(const uchar) : INPUT(uchar);
    Memory m = {RECORDS(GridAxis), TABLE(uchar), x, extra};
    Cursor c = cursor_at(p, m, number);
    store(OUTPUT(uchar) + c.destination, along_run(p, m, &c, c.is_filled, true), p.unit);
}
