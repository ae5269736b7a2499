/* Moves rows into the lanes of vectors and back. */
#include "real.h"

#define LOW(i, half) ((i) & (half) ? LANES + (i) - (half) : (i))
#define HIGH(i, half) ((i) & (half) ? LANES + (i) : (i) + (half))
/* Swaps one bit of an element's row with that bit of its lane. */
#define EXCHANGE(half) \
    RL_UNROLLED for (int i = 0; i < LANES; i++) { \
        if (i & (half)) continue; \
        Vector first = square[i], second = square[i + (half)]; \
        square[i] = SHUFFLE(first, second, LOW, half); \
        square[i + (half)] = SHUFFLE(first, second, HIGH, half); \
    }

/* to[column * stride + i] = rows[i][column], for a vector's worth of rows. */
static __attribute__((noinline)) void transpose(Real *to, int64_t stride, const Real *const *rows,
                                                int64_t columns) {
    if (columns < LANES) {
        for (int64_t column = 0; column < columns; column++)
            RL_ROLLED for (int i = 0; i < LANES; i++) to[column * stride + i] = rows[i][column];
        return;
    }
    RL_ROLLED for (int64_t next = 0; next < columns; next += LANES) {
        int64_t column = rl_min(next, columns - LANES); /* the last square may overlap */
        Vector square[LANES];
        RL_UNROLLED for (int i = 0; i < LANES; i++) square[i] = AT(rows[i] + column);
        EXCHANGE(1)
#if LANES > 2
        EXCHANGE(2)
#endif
#if LANES > 4
        EXCHANGE(4)
#endif
#if LANES > 8
        EXCHANGE(8)
#endif
        Real *out = to + column * stride;
        RL_UNROLLED for (int i = 0; i < LANES; i++, out += stride) AT(out) = square[i];
    }
}

/* The lanes beyond the last column repeat it, or are 0. */
void rl_pack(Real *panel, int64_t stride, const Matrix *b, int64_t depth, int64_t columns) {
    const Real *from = b->at;
    int64_t down = b->down, across = b->across;
    if (across == 1 && columns >= LANES) {
        for (int64_t k = 0; k < depth; k++, panel += stride, from += down) {
            int64_t j = 0;
            RL_ROLLED for (; j + LANES <= columns; j += LANES) AT(panel + j) = AT(from + j);
            if (j == columns) continue;
            AT(panel + j) = (Vector){0};
            AT(panel + columns - LANES) = AT(from + columns - LANES);
        }
    } else if (down == 1) {
        for (int64_t j = 0; j < columns; j += LANES) {
            const Real *rows[LANES];
            RL_ROLLED for (int i = 0; i < LANES; i++)
                rows[i] = from + rl_min(j + i, columns - 1) * across;
            transpose(panel + j, stride, rows, depth);
        }
    } else {
        for (int64_t k = 0; k < depth; k++, panel += stride, from += down) {
            AT(panel + (columns - 1) / LANES * LANES) = (Vector){0};
            RL_ROLLED for (int64_t j = 0; j < columns; j++) panel[j] = from[j * across];
        }
    }
}

typedef struct { int64_t addresses[6], width, lanes, stride, choices, index_stride, wraps; } Rows;

/* Fills a tile from contiguous rows: those from `start` on or, if there are `choices`, those that
   an index names. Spare lanes repeat the last row. */
RL_KERNEL(rl_load_rows) {
    const Rows *p = (const Rows *)ref;
    const int64_t *index = RL_SHARED(2);
    for (int64_t lane = 0; lane < p->lanes; lane += LANES) {
        const Real *rows[LANES];
        RL_ROLLED for (int i = 0; i < LANES; i++) {
            int64_t row = rl_min(start + lane + i, stop - 1);
            if (p->choices) {
                row = index[row * p->index_stride];
                if (row < 0 && p->wraps) row += p->choices;
                if (row < 0 || row >= p->choices) return 1;
            }
            rows[i] = (const Real *)RL_SHARED(0) + row * p->stride;
        }
        transpose((Real *)RL_ANYWHERE(1) + lane, p->lanes, rows, p->width);
    }
    return 0;
}

/* Writes a tile out to contiguous rows. */
RL_KERNEL(rl_store_rows) {
    const Rows *p = (const Rows *)ref;
    const Real *tile = RL_ANYWHERE(1);
    Real *whole = (Real *)RL_SHARED(0) + start * p->width;
    if (p->width < LANES) {
        for (int64_t i = 0; i < p->width; i++)
            RL_ROLLED for (int64_t row = 0; row < stop - start; row++)
                whole[row * p->width + i] = tile[i * p->lanes + row];
        return 0;
    }
    /* A vector of rows at a time, so that the writes go through memory in order. */
    for (int64_t lane = 0; lane < stop - start; lane += LANES)
        for (int64_t next = 0; next < p->width; next += LANES) {
            int64_t feature = rl_min(next, p->width - LANES);
            const Real *rows[LANES];
            RL_ROLLED for (int i = 0; i < LANES; i++)
                rows[i] = tile + (feature + i) * p->lanes + lane;
            transpose(whole + lane * p->width + feature, p->width, rows,
                      rl_min(stop - start - lane, LANES));
        }
    return 0;
}
