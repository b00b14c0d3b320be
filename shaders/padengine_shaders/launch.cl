// The parameters of every kernel that runs as a `Launch`. `constants` holds its records and then
// its table. The input and the output each start at a byte offset in their buffer.

#define LAUNCH_PARAMETERS \
    global const uint *constants, uint table_at, \
    global const uchar *input, ulong input_begin, global uchar *output, ulong output_begin
#define RECORDS(Type) ((global const Type *)constants)
#define TABLE (constants + table_at)
#define INPUT(Type) ((global const Type *)(input + input_begin))
#define OUTPUT(Type) ((global Type *)(output + output_begin))
