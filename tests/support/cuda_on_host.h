// Runs CUDA kernels on the CPU. A block's threads are coroutines that take turns from one barrier to the next.
#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
using std::max;
using std::min;

#define __global__
#define __device__ static
#define __shared__ static
#define __launch_bounds__(threads)

struct Index { unsigned x, y, z; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) float2 { float x, y; };
static float2 make_float2(float x, float y) { return {x, y}; }
static float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
static uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

static float from_half(unsigned short bits) {
    const int exponent = bits >> 10 & 31, digits = bits & 1023;
    const float finite = exponent ? ldexpf(1024 + digits, exponent - 25) : ldexpf(digits, -24);
    return copysignf(exponent < 31 ? finite : digits ? NAN : INFINITY, bits >> 15 ? -1 : 1);
}

static unsigned to_half(float value) {  // of a finite one
    const int exponent = max(ilogbf(fabsf(value)), -14);
    return signbit(value) << 15 | ((exponent + 14) * 1024 + (int)nearbyintf(ldexpf(fabsf(value), 10 - exponent)));
}

const int MAX_THREADS = 1024, STACK_BYTES = 32768;
static Index threadIdx, blockIdx;
static unsigned thread_count;
static jmp_buf scheduler, threads[MAX_THREADS];  // jumps, since `swapcontext` makes a system call each time
static char stacks[MAX_THREADS][STACK_BYTES];
static bool started[MAX_THREADS], finished[MAX_THREADS];
static void (*thread_body)();

static void __syncthreads() {
    if (!_setjmp(threads[threadIdx.x])) _longjmp(scheduler, 1);
}

// Every thread's value. Two rows alternate, since a thread may run on to its next exchange before the others read.
static unsigned exchanges[MAX_THREADS];
static const unsigned long long* exchange(unsigned long long value) {
    static unsigned long long rows[2][MAX_THREADS];
    unsigned long long* row = rows[exchanges[threadIdx.x]++ % 2];
    row[threadIdx.x] = value;
    __syncthreads();
    return row;
}

static unsigned __ballot_sync(unsigned, bool flag) {
    const unsigned long long* flags = exchange(flag) + threadIdx.x / 32 * 32;
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= flags[lane] << lane;
    return bits;
}

static bool __syncthreads_or(bool flag) {
    const unsigned long long* flags = exchange(flag);
    return std::count(flags, flags + thread_count, 1);
}

#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __fmul_rn(a, b) ((a) * (b))

template <typename Number>
static Number atomicAdd(Number* at, Number step) { return (*at += step) - step; }

static void atomicMax(unsigned* at, unsigned value) { *at = max(*at, value); }
static void atomicMin(unsigned* at, unsigned value) { *at = min(*at, value); }

template <typename To, typename From>
static To same_bits(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}
#define __float_as_uint same_bits<unsigned, float>
#define __uint_as_float same_bits<float, unsigned>
#define __int_as_float same_bits<float, int>

static void thread_main() {
    for (;;) {
        thread_body();
        finished[threadIdx.x] = true;
        __syncthreads();
    }
}

static void resume(unsigned thread) {
    if (_setjmp(scheduler)) return;
    if (started[thread]) _longjmp(threads[thread], 1);
    static ucontext_t start;
    started[thread] = true;
    getcontext(&start);
    start.uc_stack = {stacks[thread], 0, STACK_BYTES};
    makecontext(&start, thread_main, 0);
    setcontext(&start);
}

static void run_block() {
    for (unsigned thread = 0; thread < thread_count; thread++) finished[thread] = exchanges[thread] = 0;
    while (std::count(finished, finished + thread_count, false)) {
        for (unsigned turn = 0; turn < thread_count; turn++) {
            threadIdx.x = turn * 37 % thread_count;  // a GPU promises no order either
            if (!finished[threadIdx.x]) resume(threadIdx.x);
        }
    }
}

// Defines the two functions through which the stand-in driver runs a kernel.
#define EXPORT_KERNEL(kernel, Job)                                                               \
    extern "C" int kernel##_job_bytes() { return sizeof(Job); }                                  \
    extern "C" void kernel##_launch(unsigned across, unsigned down, unsigned count, Job* job) {  \
        static Job* current;                                                                     \
        current = job;                                                                           \
        thread_count = count;                                                                    \
        thread_body = [] { kernel(*current); };                                                  \
        for (blockIdx.y = 0; blockIdx.y < down; blockIdx.y++)                                    \
            for (blockIdx.x = 0; blockIdx.x < across; blockIdx.x++) run_block();                 \
    }
