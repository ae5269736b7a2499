/* Matrix products that are not part of a tiled region. */
#include "kernel.h"

/* One task makes a block of the result. schedule.py counts tasks with the same sizes. */
#define BLOCK_ROWS 132
#define BLOCK_COLUMNS 256
#define BLOCK_DEPTH 256
#define TALL 6

typedef struct {
    int64_t addresses[6], rows, columns, depth, a_row, a_depth, b_depth, b_column, batch_dims;
    struct { int64_t size, a, b; } batch[];
} Product;

#define REAL float
#define VECTOR rl_vector_float
#define NAME(name) rl_##name##_float32
#include "product.h"

#define REAL double
#define VECTOR rl_vector_double
#define NAME(name) rl_##name##_float64
#include "product.h"
