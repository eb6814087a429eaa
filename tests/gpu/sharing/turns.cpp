// Builds spoil each other's timings unless they take turns on the GPU. A turn lasts from a launch to the next pause.

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "sharing.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Function = int (*)(long, long, long, long, long, long, long, long, long, long, long);  // cuLaunchKernel has most

enum Kind { WORK, WAIT };
const std::pair<const char*, Kind> KINDS[] = {
    {"cuLaunchKernel", WORK},      {"cuLaunchKernelEx", WORK},   {"cuGraphLaunch", WORK},
    {"cuEventRecord", WORK},  // or the wait for a turn would be timed
    {"cuStreamSynchronize", WAIT}, {"cuEventSynchronize", WAIT}, {"cuCtxSynchronize", WAIT},
};
constexpr auto PAUSE = 100us;   // after a wait; the repeats of one timing follow each other sooner
constexpr auto PATIENCE = 2ms;  // for a wait that may never come

class Turns {
  public:
    Turns() { std::thread(&Turns::watch, this).detach(); }

    void begin_work() {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!held_) {
            flock(file_, LOCK_EX);
            held_ = true;
            taken_.notify_one();
        }
        ends_ = Clock::now() + PATIENCE;
    }

    void count_waits(int change) {
        const std::lock_guard<std::mutex> lock(mutex_);
        waits_ += change, ends_ = Clock::now() + PAUSE;
    }

  private:
    void watch() {
        for (std::unique_lock<std::mutex> lock(mutex_);;) {
            taken_.wait(lock, [this] { return held_; });
            taken_.wait_for(lock, 30us);
            if (waits_ || Clock::now() < ends_) continue;
            held_ = false;
            flock(file_, LOCK_UN);
        }
    }

    const std::string path_ = getenv("TRTFIT_GPU_SHARING") + std::string("/turns");
    const int file_ = open(path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
    std::mutex mutex_;
    std::condition_variable taken_;
    bool held_ = false;
    int waits_ = 0;
    Clock::time_point ends_;
};

Turns& turns() {
    static Turns& only = *new Turns;  // its thread outlives every destructor
    return only;
}

constexpr int SLOTS = 32;  // a function may come in several versions
Function functions[SLOTS];
Kind kinds[SLOTS];

template <int N>
int in_turn(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k) {
    kinds[N] == WAIT ? turns().count_waits(1) : turns().begin_work();
    const int error = functions[N](a, b, c, d, e, f, g, h, i, j, k);
    if (kinds[N] == WAIT) turns().count_waits(-1);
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
