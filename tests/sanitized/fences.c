/* The C side of fences.py. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "kernel.h"

typedef struct { char *scratch; int64_t scratch_bytes, threads; rl_clock clock; } Settings;
typedef struct { int64_t scratch_bytes, count; struct { int64_t slot, start, end; } gaps[]; } Fence;

/* Poisons the gaps between the next launch's values, and the scratch that it did not ask for. */
RL_KERNEL(fence) {
    const Settings *settings = (const Settings *)base - 1;
    const Fence *p = (const Fence *)ref;
    __asan_poison_memory_region(local, settings->threads * settings->scratch_bytes);
    for (int64_t thread = 0; thread < settings->threads; thread++) {
        char *own = local + thread * settings->scratch_bytes;
        __asan_unpoison_memory_region(own, p->scratch_bytes);
        for (int64_t i = 0; i < p->count; i++) {
            char *block = p->gaps[i].slot < 0 ? own : base[p->gaps[i].slot];
            __asan_poison_memory_region(block + p->gaps[i].start, p->gaps[i].end - p->gaps[i].start);
        }
    }
    return 0;
}

static void *plain_malloc(void *context, size_t size) { return malloc(size); }
static void *plain_calloc(void *context, size_t count, size_t size) { return calloc(count, size); }
static void plain_free(void *context, void *memory, size_t size) { free(memory); }

/* NumPy's `PyDataMem_Handler`. */
typedef struct { char name[127], version; void *context, *malloc, *calloc, *realloc, *free; } Handler;

void bypass_cache(Handler *handler) {
    handler->malloc = plain_malloc, handler->calloc = plain_calloc, handler->free = plain_free;
}
