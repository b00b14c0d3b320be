// The parameters of every kernel that runs as a `Launch`. `constants` holds its records and its
// table, each at an offset in words. The input and the output each start at a byte offset in their
// buffer. `entries` is a conversion's table, or null.

#define LAUNCH_PARAMETERS \
    global const uint *constants, uint records_at, uint table_at, \
    global const uchar *input, ulong input_begin, global uchar *output, ulong output_begin, \
    global const uchar *entries
#define RECORDS(Type) ((global const Type *)(constants + records_at))
#define TABLE (constants + table_at)
#define INPUT(Type) ((global const Type *)(input + input_begin))
#define OUTPUT(Type) ((global Type *)(output + output_begin))
