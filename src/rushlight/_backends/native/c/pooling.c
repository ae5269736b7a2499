/* Where each window of a contiguous input has its largest value: the first of a tie, or NaN. */
#include "real.h"

typedef struct { int64_t addresses[6], plane, windows, taps; } Pooling;

/* Operands: the input, the positions of all taps as [tap][window], and the result. A task is a
   plane. */
RL_KERNEL(rl_argmax_pool) {
    const Pooling *p = (const Pooling *)ref;
    const int32_t *table = RL_SHARED(1);
    for (int64_t task = start; task < stop; task++) {
        const Real *x = (Real *)RL_SHARED(0) + task * p->plane;
        int64_t *positions = (int64_t *)RL_SHARED(2) + task * p->windows;
        for (int64_t first = 0; first < p->windows; first += POOL_BLOCK) {
            int64_t count = rl_min(p->windows - first, POOL_BLOCK);
            Real best[POOL_BLOCK];
            int32_t chosen[POOL_BLOCK];
            RL_INDEPENDENT for (int64_t i = 0; i < count; i++)
                best[i] = x[chosen[i] = table[first + i]];
            for (int64_t tap = 1; tap < p->taps; tap++) {
                const int32_t *at = table + tap * p->windows + first;
                RL_INDEPENDENT for (int64_t i = 0; i < count; i++) {
                    Real value = x[at[i]];
                    int wins = !(value <= best[i]) & (best[i] == best[i]);
                    best[i] = wins ? value : best[i], chosen[i] = wins ? at[i] : chosen[i];
                }
            }
            RL_INDEPENDENT for (int64_t i = 0; i < count; i++) positions[first + i] = chosen[i];
        }
    }
    return 0;
}
