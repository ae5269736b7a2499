/* Matrix products, in blocks that fit the caches. products.py plans them. */
#include "real.h"

#define MAX_TILE_LANES 128

typedef struct {
    int64_t addresses[6], rows, columns, depth, a_down, a_across, b_down, b_across;
    int64_t block_rows, block_columns, splits, batch_dims;
    struct { int64_t size, a, b; } batch[];
} Product;

static void multiply_block(Matrix c, Matrix a, Matrix b, int64_t rows, int64_t columns,
                           int64_t depth, Real *scratch) {
    /* Packing pays only where an operand is scattered or is read many times. */
    int packs_b = b.across != 1 || (columns - 1) % WIDE < LANES - 1 ||
                  (rows > 64 && b.down > 2 * WIDE);
    int packs_a = a.down == 1 && a.across > 2 * WIDE && rows >= LANES;
    int64_t strip = packs_a || columns > WIDE ? PACKED_ROWS : rows;
    Real *panels = scratch + PACKED_ROWS * PRODUCT_DEPTH;
    int64_t blocks = (depth + PRODUCT_DEPTH - 1) / PRODUCT_DEPTH;
    int64_t even = blocks == 1 ? depth : (depth + blocks - 1) / blocks;
    for (int64_t k = 0; k < depth; k += even) {
        int64_t deep = rl_min(depth - k, even);
        for (int64_t i = 0; i < rows; i += strip) {
            int64_t tall = rl_min(rows - i, strip);
            Matrix left = {a.at + i * a.down + k * a.across, a.down, a.across};
            if (packs_a) {
                rl_pack(scratch, PACKED_ROWS, &(Matrix){left.at, a.across, 1}, deep, tall);
                left = (Matrix){scratch, 1, PACKED_ROWS};
            }
            for (int64_t j = 0; j < columns; j += WIDE) {
                int64_t wide = rl_min(columns - j, WIDE);
                Matrix right = {b.at + k * b.down + j * b.across, b.down, b.across};
                if (packs_b) {
                    if (!i) rl_pack(panels + j * deep, WIDE, &right, deep, wide);
                    right = (Matrix){panels + j * deep, WIDE, 1};
                }
                rl_multiply(&(Matrix){c.at + i * c.down + j, c.down, 1}, &left, &right, tall, wide,
                            deep, k > 0);
            }
        }
    }
}

/* A task makes one block of one matrix, over one of `splits` parts of the depth. */
RL_KERNEL(rl_product) {
    const Product *p = (const Product *)ref;
    Real *left = RL_ANYWHERE(0), *right = RL_ANYWHERE(1), *result = RL_ANYWHERE(2);
    if (p->block_rows >= p->rows && p->block_columns >= p->columns && p->splits == 1 &&
        !p->batch_dims) {
        multiply_block((Matrix){result, p->columns, 1}, (Matrix){left, p->a_down, p->a_across},
                       (Matrix){right, p->b_down, p->b_across}, p->rows, p->columns, p->depth,
                       (Real *)local);
        return 0; /* without the divisions below, which take as long as a tiny product */
    }
    int64_t down = (p->rows + p->block_rows - 1) / p->block_rows;
    int64_t across = (p->columns + p->block_columns - 1) / p->block_columns;
    for (int64_t task = start; task < stop; task++) {
        int64_t column = task % across * p->block_columns;
        int64_t row = task / across % down * p->block_rows;
        int64_t matrix = task / across / down, split = matrix % p->splits;
        int64_t first = split * p->depth / p->splits, end = (split + 1) * p->depth / p->splits;
        Matrix a = {left + row * p->a_down + first * p->a_across, p->a_down, p->a_across};
        Matrix b = {right + first * p->b_down + column * p->b_across, p->b_down, p->b_across};
        Matrix c = {result + (matrix * p->rows + row) * p->columns + column, p->columns, 1};
        for (int64_t dim = p->batch_dims - 1; dim >= 0; matrix /= p->batch[dim--].size) {
            a.at += matrix % p->batch[dim].size * p->batch[dim].a;
            b.at += matrix % p->batch[dim].size * p->batch[dim].b;
        }
        multiply_block(c, a, b, rl_min(p->rows - row, p->block_rows),
                       rl_min(p->columns - column, p->block_columns), end - first, (Real *)local);
    }
    return 0;
}

/* Adds `ref[4]` arrays that start `ref[5]` elements apart, in groups that keep the error small. */
RL_KERNEL(rl_add_parts) {
    Real *total = RL_SHARED(1);
    for (int64_t i = start; i < stop; i += LANES) {
        const Real *part = (Real *)RL_SHARED(0) + i; /* the last may be read a vector too far */
        Vector sum = {0};
        for (int64_t first = 0; first < ref[4]; first += 16) {
            Vector group = {0};
            RL_ROLLED for (int64_t n = first; n < rl_min(first + 16, ref[4]); n++)
                group += AT(part + n * ref[5]);
            sum += group;
        }
        if (i + LANES <= stop) AT(total + i) = sum;
        else RL_ROLLED for (int64_t lane = 0; i + lane < stop; lane++) total[i + lane] = sum[lane];
    }
    return 0;
}

/* The products inside a region, where `start` and `stop` are the rows of a tile. */
typedef struct {
    int64_t addresses[6], rows, columns, depth, a_down, a_across, b_step;
    int64_t matrices, matrix_step; /* how many each row of the region holds, and how far apart */
} TileProduct;

/* A weight times a tile, whose lanes are the columns. */
RL_KERNEL(rl_tile_product) {
    const TileProduct *p = (const TileProduct *)ref;
    Matrix a = {RL_SHARED(0), p->a_down, p->a_across};
    Real *tile = RL_ANYWHERE(1), *result = RL_ANYWHERE(2);
    for (int64_t n = 0; n < p->matrices; n++) {
        Matrix b = {tile + n * p->matrix_step, p->b_step, 1};
        Matrix c = {result + n * p->rows * p->columns, p->columns, 1};
        for (int64_t j = 0; j < p->columns; j += WIDE, b.at += WIDE, c.at += WIDE)
            rl_multiply(&c, &a, &b, p->rows, rl_min(p->columns - j, WIDE), p->depth, 0);
    }
    return 0;
}

/* Adds the product of two tiles over their lanes to the chunk's total. `depth` is 0 for the first
   product of a tile, which for a chunk's first tile has nothing to add to. */
RL_KERNEL(rl_tile_accumulate) {
    const TileProduct *p = (const TileProduct *)ref;
    _Alignas(RL_VECTOR_BYTES) Real panel[MAX_TILE_LANES * WIDE];
    Matrix a = {RL_ANYWHERE(0), p->a_down, 1}, b = {RL_ANYWHERE(1), 1, p->b_step};
    const Chunk *chunk = (const Chunk *)local;
    Matrix c = {(Real *)(chunk->partials + p->addresses[5]), p->columns, 1};
    int64_t stride = rl_min((p->columns + LANES - 1) / LANES * LANES, WIDE);
    for (int64_t j = 0; j < p->columns; j += WIDE, b.at += WIDE * b.across, c.at += WIDE) {
        int64_t wide = rl_min(p->columns - j, WIDE);
        rl_pack(panel, stride, &b, stop - start, wide);
        rl_multiply(&c, &a, &(Matrix){panel, stride, 1}, p->rows, wide, stop - start,
                    p->depth || !chunk->is_new);
    }
    return 0;
}
