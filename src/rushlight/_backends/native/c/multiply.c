/* The inner loops of every matrix product: a block of the result stays in registers, and each
   element of the left operand is broadcast from wherever it lies. */
#include "real.h"

#define MAX_TALL 8
#define COLUMN(j) ((j) && (j) == wide - 1 ? last : (j) * LANES)

/* A block with fewer than `tall` rows repeats its last one. Its last vector starts at column
   `last`, and so may overlap the one before. */
RL_INLINE void block(Real *c, int64_t c_down, const Real *a, const Matrix *a_steps,
                     const Matrix *b_panel, int64_t rows, int64_t last, int64_t depth, int adds,
                     const int tall, const int wide) {
    Vector sums[MAX_TALL][WIDE / LANES];
    int64_t row_at[MAX_TALL], a_step = a_steps->across, b_step = b_panel->down;
    const Real *b = b_panel->at;
    RL_UNROLLED for (int i = 0; i < tall; i++) {
        row_at[i] = (tall > 4 || i < rows ? i : rows - 1) * a_steps->down;
        RL_UNROLLED for (int j = 0; j < wide; j++) sums[i][j] = (Vector){0};
    }
    RL_ROLLED do {
        Vector right[WIDE / LANES];
        RL_UNROLLED for (int j = 0; j < wide; j++) right[j] = AT(b + COLUMN(j));
        RL_UNROLLED for (int i = 0; i < tall; i++) {
            Real left = a[row_at[i]];
            RL_UNROLLED for (int j = 0; j < wide; j++) sums[i][j] += left * right[j];
        }
        a += a_step, b += b_step;
    } while (--depth);
    RL_UNROLLED for (int i = 0; i < tall; i++, c += c_down) {
        if (tall <= 4 && i == rows) return;
        if (adds) RL_UNROLLED for (int j = 0; j < wide; j++) sums[i][j] += AT(c + COLUMN(j));
        RL_UNROLLED for (int j = 0; j < wide; j++) AT(c + COLUMN(j)) = sums[i][j];
    }
}

typedef void Block(Real *c, int64_t c_down, const Real *a, const Matrix *a_steps, const Matrix *b,
                   int64_t rows, int64_t last, int64_t depth, int adds);
#define BLOCK(tall, wide) \
    static void block_##tall##_##wide(Real *c, int64_t c_down, const Real *a, \
                                      const Matrix *a_steps, const Matrix *b, int64_t rows, \
                                      int64_t last, int64_t depth, int adds) { \
        block(c, c_down, a, a_steps, b, rows, last, depth, adds, tall, wide); \
    }

/* For each number of vectors, the tallest block that fits the registers, and one of four rows. */
BLOCK(8, 1) BLOCK(4, 1) BLOCK(4, 2)
#if RL_REGISTERS == 32
BLOCK(8, 2) BLOCK(6, 3) BLOCK(4, 3) BLOCK(6, 4) BLOCK(4, 4)
#define WIDER {8, block_8_2, block_4_2}, {6, block_6_3, block_4_3}, {6, block_6_4, block_4_4}
#else
BLOCK(6, 2)
#define WIDER {6, block_6_2, block_4_2}
#endif
static const struct { int64_t tall; Block *full, *low; } blocks[] = {
    {8, block_8_1, block_4_1}, WIDER};

void rl_multiply(const Matrix *c, const Matrix *a, const Matrix *b, int64_t rows, int64_t columns,
                 int64_t depth, int adds) {
    int64_t choice = (columns - 1) / LANES, tall = blocks[choice].tall;
    for (int64_t row = 0, count; row < rows; row += count) {
        int64_t rest = rows - row;
        /* Seven or eight rows are better done as four and four than as six and four. */
        int is_full = rest == tall || rest > 8;
        Block *run = is_full ? blocks[choice].full : blocks[choice].low;
        Real *target = c->at + row * c->down;
        count = is_full ? tall : rl_min(rest, 4);
        if (columns >= LANES) {
            run(target, c->down, a->at + row * a->down, a, b, count, columns - LANES, depth, adds);
            continue;
        }
        _Alignas(RL_VECTOR_BYTES) Real whole[MAX_TALL][LANES];
        run(whole[0], LANES, a->at + row * a->down, a, b, count, 0, depth, 0);
        for (int64_t j = 0; j < columns; j++)
            RL_ROLLED for (int64_t i = 0; i < count; i++) {
                Real *cell = target + i * c->down + j;
                *cell = adds ? *cell + whole[i][j] : whole[i][j];
            }
    }
}
