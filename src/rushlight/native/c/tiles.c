/* Runs a region's kernels on one tile of rows after another. */
#include "kernel.h"

/* Sums stay in the vector lanes for this many tiles, and then move on to float64. */
#define TILES_PER_FLUSH 32

typedef struct {
    int64_t partials[2], rows, lanes, chunks, floats, doubles, kernels;
    int64_t table[]; /* for each kernel: its address, the number of its arguments, and those */
} Region;

typedef float Quad __attribute__((vector_size(16)));

static void flush(double *partial, const char *sums, int64_t floats, int64_t doubles) {
    for (int64_t i = 0; i < floats; i++, sums += RL_VECTOR_BYTES) {
        Quad quad = *(const Quad *)sums;
        for (int at = 1; at < RL_VECTOR_BYTES / 16; at++) quad += ((const Quad *)sums)[at];
        *partial++ += (quad[0] + quad[2]) + (quad[1] + quad[3]);
    }
    for (int64_t i = 0; i < doubles; i++, sums += RL_VECTOR_BYTES) {
        double total = 0;
        for (int lane = 0; lane < RL_VECTOR_BYTES / 8; lane++) total += ((const double *)sums)[lane];
        *partial++ += total;
    }
}

/* `start` and `stop` count chunks. Each chunk has its own partial sums, whichever thread runs it. */
RL_KERNEL(rl_tiles) {
    const Region *region = (const Region *)ref;
    int64_t tiles = (region->rows + region->lanes - 1) / region->lanes;
    int64_t sums = region->floats + region->doubles;
    for (int64_t chunk = start; chunk < stop; chunk++) {
        double *partial = (double *)RL_SHARED(0) + chunk * sums;
        int64_t first = chunk * tiles / region->chunks, end = (chunk + 1) * tiles / region->chunks;
        rl_clear(partial, sums * sizeof(double));
        for (int64_t tile = first; tile < end; tile++) {
            if ((tile - first) % TILES_PER_FLUSH == 0) rl_clear(local, sums * RL_VECTOR_BYTES);
            int64_t row = tile * region->lanes, end_row = rl_min(row + region->lanes, region->rows);
            const int64_t *call = region->table;
            for (int64_t k = 0; k < region->kernels; k++, call += 2 + call[1])
                ((rl_kernel)call[0])(base, local, call + 2, row, end_row);
            if (tile + 1 == end || (tile + 1 - first) % TILES_PER_FLUSH == 0)
                flush(partial, local, region->floats, region->doubles);
        }
    }
    return 0;
}
