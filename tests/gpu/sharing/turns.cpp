// Builds spoil each other's timings unless they take turns on the GPU. A turn lasts from a launch to the wait for it.
//
// Before each timing, TensorRT idles the GPU with a kernel, so as to queue all launches first. Here a gate takes that
// kernel's place, and opens as soon as they are queued.

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "sharing.h"

#ifdef COUNTING
long* counters() {
    static long* const shared = (long*)mmap(0, 4096, 3, MAP_SHARED, open("/dev/shm/counters", O_RDWR | O_CLOEXEC), 0);
    return shared;
}
#endif

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Function = int (*)(long, long, long, long, long, long, long, long, long, long, long);  // cuLaunchKernel has most

enum Kind { KERNEL, WORK, WAIT, POLL };
const std::pair<const char*, Kind> KINDS[] = {
    {"cuLaunchKernel", KERNEL},    {"cuLaunchKernelEx", WORK},   {"cuGraphLaunch", WORK},
    {"cuStreamSynchronize", WAIT}, {"cuEventSynchronize", WAIT}, {"cuCtxSynchronize", WAIT},
    {"cuStreamQuery", POLL},       {"cuEventQuery", POLL},
};
constexpr auto GRACE = 150us;     // after a warm-up, in which its timing may follow without another build between
constexpr auto PATIENCE = 2ms;    // for a wait that may never come

template <class... Arguments>
int driver(const char* name, Arguments... arguments) {
    static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
    const auto function = (int (*)(Arguments...))real_dlsym(library, name);
    return function ? function(arguments...) : -1;
}

class Turns {
  public:
    Turns() { std::thread(&Turns::watch, this).detach(); }

    void begin_work() {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!held_) {
            flock(file_, LOCK_EX);
            held_ = true, since_ = Clock::now();
            COUNT(TURNS, 1);
            taken_.notify_one();
        }
        COUNT(LAUNCHES, 1);
        ends_ = Clock::now() + PATIENCE;
    }

    // False if the idling kernel has to run after all.
    bool close_gate(long stream, std::chrono::nanoseconds longest) {
        const std::lock_guard<std::mutex> lock(mutex_);
        timing_ = true;
        COUNT(DELAYS, 1);
        COUNT(DELAY_NS, longest.count());
#ifdef COUNTING
        if (counters()[MODE] != 2) return false;
#endif
        const int mapped = 3, equal = 1;
        if (closed_ || (!gate_ && driver("cuMemHostAlloc", &gate_, sizeof *gate_, mapped))) return false;
        *gate_ = password_++;
        closed_ = !driver("cuStreamWaitValue32_v2", stream, gate_, password_, equal);
        opens_ = Clock::now() + longest;
        return closed_;
    }

    void begin_wait() {
        const std::lock_guard<std::mutex> lock(mutex_);
        open_gate();
        waits_++;
    }

    void end_wait(bool done) {
        const std::lock_guard<std::mutex> lock(mutex_);
        waits_--, ends_ = Clock::now() + GRACE;
        if (held_ && timing_ && done) end_turn();
    }

  private:
    void open_gate() {
        if (closed_) *gate_ = password_;
        closed_ = false;
    }

    void end_turn() {
        open_gate();
        COUNT(HELD_NS, (Clock::now() - since_).count());
        held_ = timing_ = false;
        flock(file_, LOCK_UN);
    }

    void watch() {
        std::unique_lock<std::mutex> lock(mutex_);
        for (;;) {
            taken_.wait(lock, [this] { return held_; });
            taken_.wait_for(lock, 50us);
            if (closed_ && Clock::now() > opens_) {
                COUNT(LATE, 1);
                open_gate();
            }
            if (held_ && !waits_ && Clock::now() > ends_) end_turn();
        }
    }

    const int file_ = open((getenv("TRTFIT_GPU_SHARING") + std::string("/turns")).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
    std::mutex mutex_;
    std::condition_variable taken_;
    bool held_ = false, timing_ = false, closed_ = false;
    int waits_ = 0;
    Clock::time_point since_, ends_, opens_;
    volatile unsigned* gate_ = nullptr;
    unsigned password_ = 0;
};

Turns& turns() {
    static Turns& only = *new Turns;  // its thread outlives every destructor
    return only;
}

bool only_idles(long kernel, int blocks, int threads) {
    const char* name;
    return blocks == 1 && threads <= 32 && !driver("cuFuncGetName", &name, kernel) && strstr(name, "delayKernel");
}

constexpr int SLOTS = 32;  // a function may come in several versions
Function functions[SLOTS];
Kind kinds[SLOTS];

template <int N>
int in_turn(long first, long b, long c, long d, long e, long f, long g, long h, long stream, long parameters, long k) {
#ifdef COUNTING
    if (!counters()[MODE]) return functions[N](first, b, c, d, e, f, g, h, stream, parameters, k);
    static const bool tracing = getenv("TRACE");
    static int traced;
    if (tracing && counters()[DELAYS] > 300 && traced++ < 150) {
        const char* name = "";
        if (kinds[N] == KERNEL) driver("cuFuncGetName", &name, first);
        fprintf(stderr, "[V] TRACE %ld %d %.50s\n", Clock::now().time_since_epoch().count() / 1000 % 10000000, kinds[N], name);
    }
#endif
    if (kinds[N] != POLL) kinds[N] == WAIT ? turns().begin_wait() : turns().begin_work();
    if (kinds[N] == KERNEL && parameters && only_idles(first, b, e)) {
        if (turns().close_gate(stream, std::chrono::nanoseconds(**(long**)parameters))) return 0;
    }
    const int error = functions[N](first, b, c, d, e, f, g, h, stream, parameters, k);
    if (kinds[N] == POLL) turns().begin_wait();  // only now, since it may ask whether the gate has held
    if (kinds[N] == POLL || kinds[N] == WAIT) turns().end_wait(!error);
    return error;
}

template <int... N>
std::array<Function, SLOTS> stand_ins(std::integer_sequence<int, N...>) {
    return {in_turn<N>...};
}

}  // namespace

void* taking_turns(const char* name, void* function) {
    static std::mutex mutex;
    const std::lock_guard<std::mutex> lock(mutex);
    for (const auto& [known, kind] : KINDS) {
        for (int slot = 0; slot < SLOTS && !strcmp(name, known); slot++) {
            if (!functions[slot]) functions[slot] = (Function)function, kinds[slot] = kind;
            if (functions[slot] == function) return (void*)stand_ins(std::make_integer_sequence<int, SLOTS>())[slot];
        }
    }
    return function;
}
