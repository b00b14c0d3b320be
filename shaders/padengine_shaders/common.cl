// What all the kernels share. The host declares the records.

// A kernel's three operands each begin at a byte offset in their buffer. `extra` is a conversion's
// entries, a second term, or null. `constants` holds the records and the table, at word offsets.
#define LAUNCH_PARAMETERS \
    global const uchar *input, global uchar *output, global const uchar *extra, \
    global const uint *constants, ulong input_begin, ulong output_begin, ulong extra_begin, \
    uint records_at, uint table_at
#define INPUT(Type) ((global const Type *)(input + input_begin))
#define OUTPUT(Type) ((global Type *)(output + output_begin))
#define RECORDS(Type) ((global const Type *)(constants + records_at))
#define TABLE(Type) ((global const Type *)(constants + table_at))
#define INLINE static inline __attribute__((always_inline))

INLINE uint divide(uint number, Divisor by) { return mul_hi(number << 1, by.factor) >> by.shift; }
