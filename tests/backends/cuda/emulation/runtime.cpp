// Runs a kernel's threads on the CPU, each on a stack of its own, so that they can wait for others.
//
// Kernels are compiled with -fsanitize=thread, and the hooks below take the sanitizer's place. Two
// accesses race if one writes, and neither a barrier nor the end of a launch lies between them.
#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <sys/mman.h>
#include <ucontext.h>

constexpr unsigned THREADS = 1024, WARP = 32, STACK = 1 << 17, SHARED = 1 << 18, CELLS = 1048573;
struct Index { unsigned x; };
enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };
struct Thread { jmp_buf place; State state; uint32_t offered, taken; int bits; };
// `epoch` counts barriers, blocks and launches. `thread` is -1 for several.
struct Access { uint64_t epoch; int thread; };
struct Cell { const char *address; Access write, read; uint64_t first_read; };

extern "C" {
Index blockIdx, blockDim, gridDim, threadIdx;
alignas(16) char rl_shared[SHARED];
char rl_report[200];
}
static Thread threads[THREADS];
static Cell shared_cells[SHARED], cells[CELLS];
static jmp_buf scheduler;
static char *stacks;
static unsigned made, dynamic_bytes, shared_bytes;
static uint64_t epoch, block_epoch, launch_epoch;
static void (*kernel)(const void *);
static const void *parameter;

static void report(const char *what) {
    if (!rl_report[0])
        snprintf(rl_report, sizeof rl_report, "%s, in block %u, thread %u", what, blockIdx.x, threadIdx.x);
}

static void pause_as(State state) {
    Thread &self = threads[threadIdx.x];
    self.state = state;
    if (!_setjmp(self.place)) _longjmp(scheduler, 1);
}

static void serve() {
    for (;;) pause_as(DONE), kernel(parameter);
}

static __attribute__((noinline)) void resume(unsigned number) {
    threadIdx.x = number;
    if (!_setjmp(scheduler)) _longjmp(threads[number].place, 1);
}

static __attribute__((noinline)) void make_thread(unsigned number) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + (size_t)number * STACK, context.uc_stack.ss_size = STACK;
    makecontext(&context, serve, 0);
    threadIdx.x = number;
    if (!_setjmp(scheduler)) setcontext(&context);
}

// Last to first, so that a kernel which counts on the order of its threads gives wrong results.
static void run_warp(unsigned first) {
    for (;;) {
        unsigned waiting = 0;
        for (unsigned at = first + WARP; at-- > first;) {
            if (threads[at].state == READY) resume(at);
            waiting += threads[at].state == AT_SHUFFLE;
        }
        if (!waiting) return;
        if (waiting < WARP) report("only part of a warp comes to a shuffle");
        for (unsigned at = first; at < first + WARP; at++)
            if (threads[at].state == AT_SHUFFLE)
                threads[at].taken = threads[at ^ threads[at].bits].offered, threads[at].state = READY;
    }
}

static void run_block() {
    for (unsigned at = 0; at < blockDim.x; at++) threads[at].state = READY;
    for (;; epoch++) {
        unsigned waiting = 0;
        for (unsigned warp = blockDim.x / WARP; warp-- > 0;) run_warp(warp * WARP);
        for (unsigned at = 0; at < blockDim.x; at++)
            if (threads[at].state == AT_BARRIER) threads[at].state = READY, waiting++;
        if (!waiting) return;
        if (waiting < blockDim.x) report("only part of a block comes to a barrier");
    }
}

static inline bool clashes(const Access &other, bool is_shared) {
    if (other.epoch == epoch) return other.thread != (int)threadIdx.x;
    return !is_shared && other.epoch >= launch_epoch && other.epoch < block_epoch;
}

static inline void note_in(Cell &cell, const char *address, bool is_shared, bool writes) {
    if (cell.address != address) cell = {address};
    if (clashes(cell.write, is_shared)) report(writes ? "two writes race" : "a read races with a write");
    if (writes) {
        bool is_read_elsewhere = !is_shared && cell.first_read >= launch_epoch && cell.first_read < block_epoch;
        if (is_read_elsewhere || clashes(cell.read, is_shared)) report("a write races with a read");
        cell.write = {epoch, (int)threadIdx.x};
        return;
    }
    if (is_shared && cell.write.epoch < block_epoch) report("a read of unwritten shared memory");
    if (cell.first_read < launch_epoch) cell.first_read = epoch;
    cell.read = {epoch, cell.read.epoch == epoch && cell.read.thread != (int)threadIdx.x ? -1 : (int)threadIdx.x};
}

static inline void note(const char *address, unsigned size, bool writes) {
    uintptr_t offset = address - rl_shared, own = address - (char *)__builtin_frame_address(0);
    if (own < STACK) return;  // a variable of this thread
    // Addresses of the GPU's memory that fall on one cell forget each other.
    if (offset >= SHARED) return note_in(cells[(uintptr_t)address / size % CELLS], address, false, writes);
    if (offset + size > shared_bytes) return report("an access beyond shared memory");
    for (unsigned at = 0; at < size; at++) note_in(shared_cells[offset + at], address + at, true, writes);
}

extern "C" {
char *rl_static(unsigned bytes) {
    shared_bytes = dynamic_bytes + bytes;
    return rl_shared + dynamic_bytes;
}

void __syncthreads() { pause_as(AT_BARRIER); }

uint32_t __shfl_xor_sync(unsigned, uint32_t value, int bits) {
    threads[threadIdx.x].offered = value, threads[threadIdx.x].bits = bits;
    pause_as(AT_SHUFFLE);
    return threads[threadIdx.x].taken;
}

void rl_launch(void (*run)(const void *), unsigned blocks, unsigned size, unsigned bytes, const void *words, bool waits) {
    kernel = run, parameter = words, gridDim.x = blocks, blockDim.x = size;
    shared_bytes = dynamic_bytes = bytes;
    if (waits && !stacks)
        stacks = (char *)mmap(0, (size_t)THREADS * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    while (waits && made < size) make_thread(made++);
    launch_epoch = epoch + 1;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
        block_epoch = ++epoch;
        memset(rl_shared, 0xff, bytes);
        if (waits) run_block();
        else for (threadIdx.x = size; threadIdx.x-- > 0;) run(words);
    }
}

#define HOOKS(size) \
    void __tsan_read##size(const char *address) { note(address, size, false); } \
    void __tsan_write##size(const char *address) { note(address, size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(const char *address, size_t size) { note(address, size, false); }
void __tsan_write_range(const char *address, size_t size) { note(address, size, true); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1(void *, void *) { report("a misaligned access"); }
}
