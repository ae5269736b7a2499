/* Included once for each floating type. Both operands are packed into panels, so that any strides
   run at the same speed, and 6 x 2 vectors of the result stay in registers. */

#define LANES ((int64_t)(RL_VECTOR_BYTES / sizeof(REAL)))
#define WIDE (2 * LANES)

/* panel[k][i] = source[k * along + i * across], with zeros for i from `count` to `width`. */
static void NAME(pack)(REAL *restrict panel, int64_t width, const REAL *source, int64_t along,
                       int64_t across, int64_t count, int64_t depth) {
    if (count < width) rl_clear(panel, depth * width * sizeof(REAL));
    if (across == 1 && count == WIDE) {
        for (int64_t k = 0; k < depth; k++)
            __builtin_memcpy(panel + k * width, source + k * along, WIDE * sizeof(REAL));
    } else if (across == 1 && count == TALL) {
        for (int64_t k = 0; k < depth; k++)
            __builtin_memcpy(panel + k * width, source + k * along, TALL * sizeof(REAL));
    } else if (along == 1 && sizeof(REAL) == 4) {
        rl_transpose32(panel, width, source, across, count, depth);
    } else {
        for (int64_t i = 0; i < count; i++)
            RL_ROLLED
            for (int64_t k = 0; k < depth; k++) panel[k * width + i] = source[k * along + i * across];
    }
}

#define EACH_ROW(apply) apply(0) apply(1) apply(2) apply(3) apply(4) apply(5)
#define DECLARE(i) VECTOR left##i = {0}, right##i = {0};
#define MULTIPLY(i) left##i += a[i] * left, right##i += a[i] * right;
#define SAVE(i) sums[i][0] = left##i, sums[i][1] = right##i;

static __attribute__((noinline)) void NAME(multiply)(REAL *c, int64_t stride, const REAL *a,
        const VECTOR *b, int64_t rows, int64_t columns, int64_t depth, int adds) {
    VECTOR sums[TALL][2];
    EACH_ROW(DECLARE)
    for (int64_t k = 0; k < depth; k++, a += TALL, b += 2) {
        VECTOR left = b[0], right = b[1];
        EACH_ROW(MULTIPLY)
    }
    EACH_ROW(SAVE)
    for (int64_t i = 0; i < rows; i++, c += stride) {
        VECTOR *whole = (VECTOR *)c;
        if (columns < WIDE)
            RL_ROLLED
            for (int64_t j = 0; j < columns; j++) c[j] = ((REAL *)sums[i])[j] + (adds ? c[j] : 0);
        else if (adds)
            whole[0] += sums[i][0], whole[1] += sums[i][1];
        else
            whole[0] = sums[i][0], whole[1] = sums[i][1];
    }
}

static void NAME(block)(const Product *p, const REAL *a, const REAL *b, REAL *c, int64_t rows,
                        int64_t columns, REAL *scratch) {
    REAL *b_panel = scratch, *a_panels = scratch + BLOCK_DEPTH * WIDE;
    for (int64_t k = 0; k < p->depth; k += BLOCK_DEPTH) {
        int64_t depth = rl_min(p->depth - k, BLOCK_DEPTH);
        for (int64_t i = 0; i < rows; i += TALL)
            NAME(pack)(a_panels + i * depth, TALL, a + i * p->a_row + k * p->a_depth, p->a_depth,
                       p->a_row, rl_min(rows - i, TALL), depth);
        for (int64_t j = 0; j < columns; j += WIDE) {
            int64_t width = rl_min(columns - j, WIDE);
            NAME(pack)(b_panel, WIDE, b + k * p->b_depth + j * p->b_column, p->b_depth,
                       p->b_column, width, depth);
            for (int64_t i = 0; i < rows; i += TALL)
                NAME(multiply)(c + i * p->columns + j, p->columns, a_panels + i * depth,
                               (VECTOR *)b_panel, rl_min(rows - i, TALL), width, depth, k > 0);
        }
    }
}

RL_KERNEL(NAME(product)) {
    const Product *p = (const Product *)ref;
    int64_t down = (p->rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    int64_t across = (p->columns + BLOCK_COLUMNS - 1) / BLOCK_COLUMNS;
    for (int64_t task = start; task < stop; task++) {
        int64_t column = task % across * BLOCK_COLUMNS, row = task / across % down * BLOCK_ROWS;
        int64_t matrix = task / across / down;
        const REAL *a = (REAL *)RL_SHARED(0) + row * p->a_row;
        const REAL *b = (REAL *)RL_SHARED(1) + column * p->b_column;
        REAL *c = (REAL *)RL_SHARED(2) + (matrix * p->rows + row) * p->columns + column;
        for (int64_t dim = p->batch_dims - 1; dim >= 0; matrix /= p->batch[dim--].size) {
            a += matrix % p->batch[dim].size * p->batch[dim].a;
            b += matrix % p->batch[dim].size * p->batch[dim].b;
        }
        NAME(block)(p, a, b, c, rl_min(p->rows - row, BLOCK_ROWS),
                    rl_min(p->columns - column, BLOCK_COLUMNS), (REAL *)local);
    }
    return 0;
}

#undef LANES
#undef WIDE
#undef EACH_ROW
#undef DECLARE
#undef MULTIPLY
#undef SAVE
#undef REAL
#undef VECTOR
#undef NAME
