/* What generated kernels and the runtime share. */
#pragma once
#include <stdint.h>

/* A kernel finds operand n through a slot of `base` and an offset, both in `ref`. `local` is the
   calling thread's scratch memory. It returns 1 if a check on values fails. */
#define RL_KERNEL(name) \
    int name(char *const *base, char *local, const int64_t *ref, int64_t start, int64_t stop)
typedef RL_KERNEL((*rl_kernel));
#define RL_SHARED(n) ((void *)(base[ref[2 * (n)]] + ref[2 * (n) + 1]))
#define RL_LOCAL(n) ((void *)(local + ref[2 * (n) + 1]))

#if defined(__AVX512F__)
#define RL_VECTOR_BYTES 64
#elif defined(__AVX__)
#define RL_VECTOR_BYTES 32
#else
#define RL_VECTOR_BYTES 16
#endif
typedef float rl_vector_float __attribute__((vector_size(RL_VECTOR_BYTES), aligned(4)));
typedef double rl_vector_double __attribute__((vector_size(RL_VECTOR_BYTES), aligned(8)));
typedef struct { uint64_t low, high; } rl_bits128;

#ifdef __clang__
#define RL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define RL_ROLLED _Pragma("nounroll")
#else
#define RL_INDEPENDENT _Pragma("GCC ivdep")
#define RL_ROLLED _Pragma("GCC unroll 1")
#endif

/* Keeps a vector in a register, where the compiler would load it again for each use. */
#ifdef __x86_64__
#define RL_HOLD(vector) __asm__("" : "+x"(vector))
#else
#define RL_HOLD(vector) (void)0
#endif

#define RL_INLINE static inline __attribute__((always_inline))
#define RL_HELPER static __attribute__((noinline, unused))

/* NaN wins. The arguments are evaluated more than once. */
#define rl_max(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
#define rl_min(a, b) (((a) < (b)) | ((a) != (a)) ? (a) : (b))

RL_HELPER void rl_clear(void *memory, int64_t bytes) { __builtin_memset(memory, 0, bytes); }

typedef uint32_t rl_quad __attribute__((vector_size(16), aligned(4)));
#ifdef __clang__
#define RL_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RL_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (rl_quad){__VA_ARGS__})
#endif

/* to[column][row] = from[row][column], for elements of four bytes. */
RL_HELPER void rl_transpose32(void *target, int64_t to_stride, const void *source,
                              int64_t from_stride, int64_t rows, int64_t columns) {
    uint32_t *to = target;
    const uint32_t *from = source;
    int64_t whole_rows = rows & -4, whole_columns = columns & -4;
    for (int64_t column = 0; column < whole_columns; column += 4)
        for (int64_t row = 0; row < whole_rows; row += 4) {
            const uint32_t *in = from + row * from_stride + column;
            uint32_t *out = to + column * to_stride + row;
            rl_quad a = *(rl_quad *)in, b = *(rl_quad *)(in + from_stride);
            rl_quad c = *(rl_quad *)(in + 2 * from_stride), d = *(rl_quad *)(in + 3 * from_stride);
            rl_quad ab_low = RL_SHUFFLE(a, b, 0, 4, 1, 5), ab_high = RL_SHUFFLE(a, b, 2, 6, 3, 7);
            rl_quad cd_low = RL_SHUFFLE(c, d, 0, 4, 1, 5), cd_high = RL_SHUFFLE(c, d, 2, 6, 3, 7);
            *(rl_quad *)out = RL_SHUFFLE(ab_low, cd_low, 0, 1, 4, 5);
            *(rl_quad *)(out + to_stride) = RL_SHUFFLE(ab_low, cd_low, 2, 3, 6, 7);
            *(rl_quad *)(out + 2 * to_stride) = RL_SHUFFLE(ab_high, cd_high, 0, 1, 4, 5);
            *(rl_quad *)(out + 3 * to_stride) = RL_SHUFFLE(ab_high, cd_high, 2, 3, 6, 7);
        }
    for (int64_t row = whole_columns < columns ? 0 : whole_rows; row < rows; row++)
        RL_ROLLED
        for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; column++)
            to[column * to_stride + row] = from[row * from_stride + column];
}
