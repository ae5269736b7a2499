/* For the sources that are built once for each floating type, with REAL_BYTES defined. */
#pragma once
#include "kernel.h"

#if REAL_BYTES == 4
typedef float Real;
typedef int32_t Whole;
#else
typedef double Real;
typedef int64_t Whole;
#endif
typedef Real Vector __attribute__((vector_size(RL_VECTOR_BYTES), aligned(REAL_BYTES)));
typedef Whole Mask __attribute__((vector_size(RL_VECTOR_BYTES), aligned(REAL_BYTES)));

#define LANES (RL_VECTOR_BYTES / REAL_BYTES)
/* The columns of a panel: as many as the product keeps in registers. */
#define WIDE (RL_REGISTERS / 8 * LANES)
#define AT(pointer) (*(Vector *)(pointer))

#if LANES == 16
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x), \
    f(8, x), f(9, x), f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#elif LANES == 8
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#elif LANES == 4
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#else
#define EACH_LANE(f, x) f(0, x), f(1, x)
#endif

/* Lane i of the result is lane f(i, x) of a and b, laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, EACH_LANE(f, x))
#else
#define SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (Mask){EACH_LANE(f, x)})
#endif

/* Element (i, j) is at[i * down + j * across]. */
typedef struct { Real *at; int64_t down, across; } Matrix;

/* c = a b, or c += a b. The rows of b and c are contiguous, `columns` is at most WIDE, and a whole
   vector can be read from each row of b. */
typedef void Multiply(const Matrix *c, const Matrix *a, const Matrix *b, int64_t rows,
                      int64_t columns, int64_t depth, int adds);
/* Copies b to rows that lie `stride` apart, where it may write up to the end of the last vector. */
typedef void Pack(Real *panel, int64_t stride, const Matrix *b, int64_t depth, int64_t columns);
/* The functions of other libraries. */
Multiply rl_multiply;
Pack rl_pack;
