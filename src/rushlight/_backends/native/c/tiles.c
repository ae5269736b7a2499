/* Drivers that run many small kernels as one task. */
#include "kernel.h"

typedef struct { rl_kernel kernel; int64_t nanoseconds, length, ref[]; } Call;
#define NEXT(call) ((Call *)((call)->ref + (call)->length))

/* Runs calls up to one with a null kernel. With `has_counts`, a call's first word is its `stop`. */
RL_INLINE int run_calls(Call *call, char *const *base, char *local, int64_t start, int64_t stop,
                        rl_clock clock, const int has_counts) {
    for (int64_t began = clock ? clock() : 0; call->kernel; call = NEXT(call)) {
        if (has_counts) stop = call->ref[0];
        if (call->kernel(base, local, call->ref + has_counts, start, stop)) return 1;
        if (clock) {
            int64_t ended = clock();
            call->nanoseconds += ended - began, began = ended;
        }
    }
    return 0;
}

/* A spread sum is one that each thread keeps in the lanes of a vector, after its `Chunk`. */
typedef struct { int64_t count, offset; } Spread;
typedef struct {
    int64_t partials[2], partial_bytes, rows, lanes, chunks;
    Spread doubles, floats;
} Region;

#define DEFINE_FLUSH(REAL) \
    static void flush_##REAL(char *partials, const char *sums, Spread spread, int is_first) { \
        typedef REAL Part __attribute__((vector_size(16))); \
        REAL *partial = (REAL *)(partials + spread.offset); \
        const Part *parts = (const Part *)sums; \
        for (int64_t i = 0; i < spread.count; i++, parts += RL_VECTOR_BYTES / 16) { \
            Part part = parts[0]; \
            RL_UNROLLED for (int at = 1; at < RL_VECTOR_BYTES / 16; at++) part += parts[at]; \
            REAL total = part[0]; \
            RL_UNROLLED for (int lane = 1; lane < 16 / (int)sizeof(REAL); lane++) \
                total += part[lane]; \
            partial[i] = is_first ? total : partial[i] + total; \
        } \
    }
DEFINE_FLUSH(double)
DEFINE_FLUSH(float)

/* Runs a region's calls on one tile of rows after another. `start` and `stop` count chunks. Each
   chunk has its own partial sums, whichever thread runs it. */
RL_KERNEL(rl_tiles) {
    const Region *region = (const Region *)ref;
    int64_t tiles = (region->rows + region->lanes - 1) / region->lanes;
    char *doubles = local + 64, *floats = doubles + region->doubles.count * RL_VECTOR_BYTES;
    for (int64_t chunk = start; chunk < stop; chunk++) {
        int64_t first = chunk * tiles / region->chunks, end = (chunk + 1) * tiles / region->chunks;
        char *partials = (char *)RL_SHARED(0) + chunk * region->partial_bytes;
        for (int64_t tile = first; tile < end; tile++) {
            int64_t row = tile * region->lanes, done = tile - first;
            *(Chunk *)local = (Chunk){partials, !done};
            if (done % TILES_PER_FLUSH == 0)
                rl_clear(doubles, (region->doubles.count + region->floats.count) * RL_VECTOR_BYTES);
            if (run_calls((Call *)(region + 1), base, local, row,
                          rl_min(row + region->lanes, region->rows),
                          tile == tiles / 4 ? RL_CLOCK(base) : 0, 0))
                return 1;
            if (tile + 1 == end || (done + 1) % TILES_PER_FLUSH == 0) {
                flush_double(partials, doubles, region->doubles, done < TILES_PER_FLUSH);
                flush_float(partials, floats, region->floats, done < TILES_PER_FLUSH);
            }
        }
    }
    return 0;
}

/* Runs lists of launches that do not depend on one another. `ref` begins with where each starts. */
RL_KERNEL(rl_tasks) {
    for (int64_t task = start; task < stop; task++) {
        rl_clock clock = task ? 0 : RL_CLOCK(base);
        if (run_calls((Call *)(ref + ref[task]), base, local, 0, 0, clock, 1)) return 1;
    }
    return 0;
}
