// What all the GPU kernels share. The host declares the records.

#define INLINE static inline __attribute__((always_inline))

INLINE uint divide(uint number, Divisor by) { return mul_hi(number << 1, by.factor) >> by.shift; }
