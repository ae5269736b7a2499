/* Drivers that run many small kernels as one task. */
#include "kernel.h"

/* Sums stay in the thread's own memory for this many tiles, and then join their chunk's. */
#define TILES_PER_FLUSH 32

typedef struct { rl_kernel kernel; int64_t nanoseconds, length, ref[]; } Call;

/* Runs calls up to one with a null kernel. */
static int run_calls(Call *call, char *const *base, char *local, int64_t start, int64_t stop,
                     rl_clock clock) {
    for (int64_t began = clock ? clock() : 0; call->kernel; call = (Call *)(call->ref + call->length)) {
        if (call->kernel(base, local, call->ref, start, stop)) return 1;
        if (clock) {
            int64_t ended = clock();
            call->nanoseconds += ended - began, began = ended;
        }
    }
    return 0;
}

/* How many sums of a type are still spread over the lanes of a vector, and how many are numbers. */
typedef struct { int64_t spread, plain; } Sums;
typedef struct { int64_t partials[2], partial_bytes, local_bytes, rows, lanes, chunks; Sums doubles, floats; } Region;

#define DEFINE_FLUSH(REAL) \
    static void flush_##REAL(char **partials, const char **local, Sums sums, int is_first) { \
        typedef REAL Part __attribute__((vector_size(16))); \
        REAL *partial = (REAL *)*partials; \
        const Part *parts = (const Part *)*local; \
        if (is_first) rl_clear(partial, (sums.spread + sums.plain) * sizeof(REAL)); \
        for (int64_t i = 0; i < sums.spread; i++, parts += RL_VECTOR_BYTES / 16) { \
            Part part = parts[0]; \
            RL_UNROLLED for (int at = 1; at < RL_VECTOR_BYTES / 16; at++) part += parts[at]; \
            if (sizeof(REAL) == 4) part[0] += part[2 % (16 / sizeof(REAL))], part[1] += part[3 % (16 / sizeof(REAL))]; \
            *partial++ += part[0] + part[1]; \
        } \
        RL_INDEPENDENT for (int64_t i = 0; i < sums.plain; i++) partial[i] += ((const REAL *)parts)[i]; \
        *partials = (char *)(partial + sums.plain), *local = (const char *)parts + sums.plain * sizeof(REAL); \
    }
DEFINE_FLUSH(double)
DEFINE_FLUSH(float)

/* Runs a region's calls on one tile of rows after another. `start` and `stop` count chunks. Each
   chunk has its own partial sums, whichever thread runs it. */
RL_KERNEL(rl_tiles) {
    const Region *region = (const Region *)ref;
    int64_t tiles = (region->rows + region->lanes - 1) / region->lanes;
    for (int64_t chunk = start; chunk < stop; chunk++) {
        int64_t first = chunk * tiles / region->chunks, end = (chunk + 1) * tiles / region->chunks;
        for (int64_t tile = first; tile < end; tile++) {
            int64_t row = tile * region->lanes, done = tile - first;
            if (done % TILES_PER_FLUSH == 0) rl_clear(local, region->local_bytes);
            if (run_calls((Call *)(region + 1), base, local, row, rl_min(row + region->lanes, region->rows),
                          tile == tiles / 4 ? RL_CLOCK(base) : 0))
                return 1;
            if (tile + 1 == end || (done + 1) % TILES_PER_FLUSH == 0) {
                char *partials = (char *)RL_SHARED(0) + chunk * region->partial_bytes;
                const char *sums = local;
                flush_double(&partials, &sums, region->doubles, done < TILES_PER_FLUSH);
                flush_float(&partials, &sums, region->floats, done < TILES_PER_FLUSH);
            }
        }
    }
    return 0;
}

/* Runs lists of launches that do not depend on one another. `ref` begins with where each starts. */
RL_KERNEL(rl_strands) {
    for (int64_t strand = start; strand < stop; strand++) {
        Call *call = (Call *)(ref + ref[strand]);
        rl_clock clock = strand ? 0 : RL_CLOCK(base);
        for (int64_t began = clock ? clock() : 0; call->kernel; call = (Call *)(call->ref + call->length)) {
            if (call->kernel(base, local, call->ref + 1, 0, call->ref[0])) return 1;
            if (clock) {
                int64_t ended = clock();
                call->nanoseconds += ended - began, began = ended;
            }
        }
    }
    return 0;
}
