/* What generated kernels and the runtime share. */
#pragma once
#include <stdint.h>

/* A kernel finds operand n through a slot and an offset, both in `ref`; launch.py has the slots.
   `local` is the calling thread's scratch memory. It returns 1 if a check on values fails. */
#define RL_KERNEL(name) \
    int name(char *const *base, char *local, const int64_t *ref, int64_t start, int64_t stop)
typedef RL_KERNEL((*rl_kernel));
#define RL_SHARED(n) ((void *)(base[ref[2 * (n)]] + ref[2 * (n) + 1]))
#define RL_LOCAL(n) ((void *)(local + ref[2 * (n) + 1]))
#define RL_KEPT(n) ((void *)(base[0] + ref[2 * (n) + 1] - start * (ref[2 * (n)] + 1)))
#define RL_ANYWHERE(n) \
    (ref[2 * (n)] >= 0 ? RL_SHARED(n) : ref[2 * (n)] == -1 ? RL_LOCAL(n) : RL_KEPT(n))

/* In a region, the thread's memory starts with the chunk of tiles that it is working on. */
typedef struct { char *partials; int64_t is_new; } Chunk;

/* While a run is timed, the word before `base` is a clock that counts nanoseconds. */
typedef int64_t (*rl_clock)(void);
#define RL_CLOCK(base) (((const rl_clock *)(base))[-1])

#if defined(__AVX512F__)
#define RL_VECTOR_BYTES 64
#elif defined(__AVX__)
#define RL_VECTOR_BYTES 32
#else
#define RL_VECTOR_BYTES 16
#endif
#if defined(__AVX512F__) || defined(__aarch64__)
#define RL_REGISTERS 32
#else
#define RL_REGISTERS 16
#endif
typedef float rl_vector_float __attribute__((vector_size(RL_VECTOR_BYTES), aligned(4)));
typedef double rl_vector_double __attribute__((vector_size(RL_VECTOR_BYTES), aligned(8)));
typedef struct { uint64_t low, high; } rl_bits128;

#ifdef __clang__
#define RL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define RL_ROLLED _Pragma("nounroll")
#define RL_UNROLLED _Pragma("unroll")
#else
#define RL_INDEPENDENT _Pragma("GCC ivdep")
#define RL_ROLLED _Pragma("GCC unroll 1")
#define RL_UNROLLED _Pragma("GCC unroll 16")
#endif

/* Keeps a vector in a register, where the compiler would load it again for each use. */
#ifdef __x86_64__
#define rl_hold(vector) __asm__("" : "+v"(vector))
#else
#define rl_hold(vector) (void)0
#endif

#define rl_call_for_word(function, state) ((int64_t)((uint32_t (*)(void *))(function))((void *)(state)))
/* Calls `rl_pack`, of either floating type, for a matrix whose columns are contiguous. */
#define rl_pack_columns(pack, to, stride, from, across, depth, columns) \
    ((void (*)(void *, int64_t, void *, int64_t, int64_t))(pack))( \
        to, stride, (int64_t[]){(int64_t)(from), 1, across}, depth, columns)
#define rl_prefetch(address) __builtin_prefetch(address, 0, 2)

#define RL_INLINE static inline __attribute__((always_inline))
#define RL_HELPER static __attribute__((noinline, unused))

/* NaN wins. The arguments are evaluated more than once. */
#define rl_max(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
#define rl_min(a, b) (((a) < (b)) | ((a) != (a)) ? (a) : (b))

RL_HELPER void rl_clear(void *memory, int64_t bytes) { __builtin_memset(memory, 0, bytes); }
