/* The table's driver, and the pool of threads that it shares work out to.

   The caller claims tasks too and waits only for those that a worker has begun, so beside a busy
   process a step falls to one thread's speed and no lower. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "kernel.h"

#define SPINS_BEFORE_SLEEP 8000

#if defined(__x86_64__)
#define PAUSE() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define PAUSE() __asm__ volatile("yield")
#else
#define PAUSE() (void)0
#endif

typedef struct {
    rl_kernel kernel;
    char *const *base;
    const int64_t *ref;
    int64_t count, grain;
    char *scratch;
    int64_t scratch_bytes;
} Job;

/* One word says how many threads may take part and which tasks are left. A claim that succeeds
   therefore proves that the job is still running, and that its fields may be read. */
#define TICKET(threads, first, end) ((uint64_t)(threads) << 48 | (uint64_t)(first) << 24 | (end))
#define THREADS(ticket) ((int64_t)((ticket) >> 48))
#define FIRST(ticket) ((int64_t)((ticket) >> 24 & 0xffffff))
#define END(ticket) ((int64_t)((ticket) & 0xffffff))

static Job job;
static _Alignas(64) _Atomic uint64_t ticket;
static _Alignas(64) _Atomic int64_t unfinished;
static _Atomic int failed, sleepers, is_taken;
static int64_t workers;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

static int has_work(uint64_t seen, int64_t thread) {
    return thread < THREADS(seen) && FIRST(seen) < END(seen);
}

/* The caller works from the front and the others from the back, so that from one call to the
   next a thread tends to meet the same memory. */
static int run_one_task(int64_t thread) {
    uint64_t seen = ticket;
    do {
        if (!has_work(seen, thread)) return 0;
    } while (!atomic_compare_exchange_weak(&ticket, &seen, thread ? seen - 1 : seen + (1 << 24)));
    int64_t start = (thread ? END(seen) - 1 : FIRST(seen)) * job.grain;
    int64_t stop = rl_min(start + job.grain, job.count);
    if (job.kernel(job.base, job.scratch + thread * job.scratch_bytes, job.ref, start, stop))
        failed = 1;
    unfinished--;
    return 1;
}

static void *work(void *argument) {
    int64_t thread = (intptr_t)argument;
    for (int idle = 0;; idle++) {
        if (run_one_task(thread)) {
            idle = 0;
        } else if (idle < SPINS_BEFORE_SLEEP) {
            PAUSE();
        } else {
            pthread_mutex_lock(&lock);
            sleepers++;
            if (!has_work(ticket, thread)) pthread_cond_wait(&wake, &lock);
            sleepers--;
            pthread_mutex_unlock(&lock);
            idle = 0;
        }
    }
    return 0;
}

static void forget_workers(void) {
    workers = ticket = sleepers = is_taken = 0;
    pthread_mutex_init(&lock, 0);
    pthread_cond_init(&wake, 0);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(0, 0, forget_workers);
}

static void start_workers(int64_t wanted) {
    sigset_t all, previous; /* Signals are Python's to handle. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t handle;
    while (workers < wanted && !pthread_create(&handle, 0, work, (void *)(intptr_t)(workers + 1))) {
        pthread_detach(handle);
        workers++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, 0);
}

static int run_job(Job next, int64_t threads) {
    int64_t tasks = (next.count + next.grain - 1) / next.grain;
    threads = rl_min(threads, tasks);
    /* While another Python thread has the pool, this one works alone. */
    if (threads < 2 || atomic_exchange(&is_taken, 1))
        return next.kernel(next.base, next.scratch, next.ref, 0, next.count);
    if (workers < threads - 1) start_workers(threads - 1);
    job = next, failed = 0, unfinished = tasks;
    ticket = TICKET(threads, 0, tasks);
    if (sleepers) {
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&wake);
        pthread_mutex_unlock(&lock);
    }
    while (run_one_task(0)) {}
    for (int spins = 0; unfinished; spins++) {
        if (spins < SPINS_BEFORE_SLEEP) PAUSE();
        else sched_yield();
    }
    int result = failed;
    is_taken = 0;
    return result;
}

/* A row of the table is a kernel, its count and grain, the number of its arguments, and those.
   A null kernel ends it. `settings` is the scratch memory, its size per thread, the number of
   threads and then the base pointers. Returns 1 as soon as a kernel fails. */
int rl_run(const int64_t *row, const int64_t *settings) {
    for (; row[0]; row += 4 + row[3]) {
        Job next = {(rl_kernel)row[0], (char *const *)(settings + 3), row + 4, row[1], row[2],
                    (char *)settings[0], settings[1]};
        if (run_job(next, settings[2])) return 1;
    }
    return 0;
}

int rl_vector_bytes(void) { return RL_VECTOR_BYTES; }
