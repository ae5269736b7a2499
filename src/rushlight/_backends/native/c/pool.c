/* The table's driver, and the pool of threads that it shares work out to.

   The caller claims tasks too and waits only for those that a worker has begun, so beside a busy
   process a step falls to one thread's speed and no lower. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "kernel.h"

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
static _Atomic int failed, sleepers, is_taken, callers_cpu;
static int64_t workers;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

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

#ifdef __linux__
#define CURRENT_CPU() sched_getcpu()

/* The system can take a second to move a worker that it has started on the caller's CPU. */
static void leave_callers_cpu(int64_t *last_move) {
    cpu_set_t allowed, others;
    int cpu = sched_getcpu();
    if (cpu != callers_cpu || now() - *last_move < NANOSECONDS_BETWEEN_MOVES) return;
    *last_move = now();
    if (cpu < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (!sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
#define CURRENT_CPU() 0
#define leave_callers_cpu(last_move) (void)0
#endif

static void *work(void *argument) {
    int64_t thread = (intptr_t)argument;
    for (int64_t idle = 0, since = 0, last_move = 0;; idle++) {
        if (idle <= 1) leave_callers_cpu(&last_move);
        if (run_one_task(thread)) {
            idle = 0;
        } else if (idle < SPINS_BEFORE_YIELD) {
            PAUSE();
        } else if (idle == SPINS_BEFORE_YIELD) {
            since = now();
        } else if (now() - since < NANOSECONDS_BEFORE_SLEEP) {
            sched_yield();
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
    job = next;
    failed = 0;
    unfinished = tasks;
    if (callers_cpu != CURRENT_CPU()) callers_cpu = CURRENT_CPU();
    ticket = TICKET(threads, 0, tasks);
    if (sleepers) {
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&wake);
        pthread_mutex_unlock(&lock);
    }
    while (run_one_task(0)) {}
    for (int64_t spins = 0; unfinished; spins++) {
        if (spins < 4 * SPINS_BEFORE_YIELD) PAUSE();
        else sched_yield();
    }
    int result = failed;
    is_taken = 0;
    return result;
}

/* What launch.py writes. A null kernel ends a table. */
typedef struct { rl_kernel kernel; int64_t count, grain, nanoseconds, length, ref[]; } Row;
typedef struct {
    char *scratch;
    int64_t scratch_bytes, threads;
    rl_clock clock;
    char *base[];
} Context;

/* Returns 1 as soon as a kernel fails. */
int rl_run(Row *row, Context *context, int is_timed) {
    context->clock = is_timed ? now : 0;
    for (int64_t began = is_timed ? now() : 0; row->kernel; row = (Row *)(row->ref + row->length)) {
        Job next = {row->kernel, context->base, row->ref, row->count, row->grain,
                    context->scratch, context->scratch_bytes};
        if (run_job(next, context->threads)) return 1;
        if (is_timed) {
            int64_t ended = now();
            row->nanoseconds += ended - began, began = ended;
        }
    }
    return 0;
}

typedef struct { Row *row; const int64_t *shifts; int64_t count, times; } Repeats;

static RL_KERNEL(repeat_alone) {
    const Repeats *r = (const Repeats *)ref;
    char *own[1 + r->count]; /* the clock comes first */
    for (int slot = -1; slot < r->count; slot++) own[1 + slot] = base[slot];
    for (int64_t time = 0; time < r->times; time++) {
        if (r->row->kernel(own + 1, local, r->row->ref, start, stop)) return 1;
        for (int slot = 0; slot < r->count; slot++) own[1 + slot] += r->shifts[slot];
    }
    return 0;
}

/* Runs a table `times` times. After each, the base pointers move on by their `shifts`. If it is one
   launch whose tasks need only their own earlier results, none waits for another. */
int rl_run_repeatedly(Row *row, Context *context, const int64_t *shifts, int count, int64_t times,
                      int are_tasks_apart) {
    context->clock = 0;
    if (are_tasks_apart) {
        Job all = {repeat_alone, context->base, (int64_t *)&(Repeats){row, shifts, count, times},
                   row->count, row->grain, context->scratch, context->scratch_bytes};
        return run_job(all, context->threads);
    }
    for (; times; times--) {
        if (rl_run(row, context, 0)) return 1;
        for (int slot = 0; slot < count; slot++) context->base[slot] += shifts[slot];
    }
    return 0;
}

int rl_registers(void) { return RL_REGISTERS; }
