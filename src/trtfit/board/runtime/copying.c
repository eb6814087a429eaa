// Copies a frame's rows on several cores. Python's own threads take about as long to wake as they would save.

#define _GNU_SOURCE
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ROWS_PER_CLAIM 8
#define LINGER_NS 2000000  // helpers stay awake only between frames that come faster than this

static struct {
    char* to;
    const char* source;
    const intptr_t* rows;  // NULL for all of them
    intptr_t row_stride, row_bytes;
} job;

static atomic_int unclaimed, unfinished;  // rows
static atomic_int frames, sleepers, lingering;
static atomic_flag taken = ATOMIC_FLAG_INIT;
static int64_t last_frame_ns;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// Rows go to whoever asks first, so nobody waits for a helper that is asleep, or that a fork has left behind.
// A claim keeps the job from finishing, and so from being replaced.
static void copy_unclaimed_rows(void) {
    for (int end; (end = atomic_fetch_sub(&unclaimed, ROWS_PER_CLAIM)) > 0;) {
        const int first = end > ROWS_PER_CLAIM ? end - ROWS_PER_CLAIM : 0;
        for (int row = first; row < end; row++) {
            const intptr_t from = job.rows ? job.rows[row] : row;
            memcpy(job.to + row * job.row_bytes, job.source + from * job.row_stride, job.row_bytes);
        }
        unfinished -= end - first;
    }
}

static void* help(void* unused) {
    for (;;) {
        const int seen = frames;
        copy_unclaimed_rows();
        const int64_t until = lingering ? now_ns() + LINGER_NS : 0;
        while (frames == seen && now_ns() < until) sched_yield();
        if (frames == seen) {
            sleepers++;
            syscall(SYS_futex, &frames, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            sleepers--;
        }
    }
    return unused;
}

void start_helpers(int count) {
    sigset_t all, before;  // Ctrl-C must reach Python's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t helper; count-- > 0 && !pthread_create(&helper, NULL, help, NULL);) pthread_detach(helper);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// Returns 0, having copied nothing, while the helpers serve another thread.
int copy_rows(char* to, const char* source, const intptr_t* rows, int count, intptr_t row_stride, intptr_t row_bytes) {
    if (atomic_flag_test_and_set(&taken)) return 0;
    const int64_t started = now_ns();
    lingering = started - last_frame_ns < LINGER_NS;
    last_frame_ns = started;

    job.to = to, job.source = source, job.rows = rows, job.row_stride = row_stride, job.row_bytes = row_bytes;
    unfinished = count;
    unclaimed = count;
    frames++;
    if (sleepers) syscall(SYS_futex, &frames, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    copy_unclaimed_rows();
    while (unfinished) sched_yield();
    atomic_flag_clear(&taken);
    return 1;
}
