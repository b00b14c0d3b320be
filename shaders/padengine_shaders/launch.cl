// What every `Launch` is given. Its records and its table lie in one buffer, and each operand is a
// range of another.

#define LAUNCH_PARAMETERS \
    global const uint *constants, uint table_at, \
    global const uchar *input, ulong input_begin, global uchar *output, ulong output_begin
#define RECORDS(Type) ((global const Type *)constants)
#define TABLE (constants + table_at)
#define INPUT(Type) ((global const Type *)(input + input_begin))
#define OUTPUT(Type) ((global Type *)(output + output_begin))
