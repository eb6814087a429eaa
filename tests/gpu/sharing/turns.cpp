// Builds spoil each other's timings unless they take turns on the GPU. Changing from one to another costs more than a
// timing does, so a turn goes on until its build pauses, or has had its share.

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include <array>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "sharing.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Function = int (*)(long, long, long);

// A timing is a MARK, launches, a MARK, a WAIT and a READING.
enum Kind { MARK, WAIT, READING };
const std::pair<const char*, Kind> KINDS[] = {
    {"cuEventRecord", MARK}, {"cuEventSynchronize", WAIT}, {"cuEventElapsedTime", READING}};
constexpr auto PAUSE = 3ms, SHARE = 60ms;
constexpr auto DONE_TIMING = 2s;  // with no reading for this long, a mark is taken for something else

class Turns {
  public:
    Turns() { std::thread(&Turns::watch, this).detach(); }

    void before(Kind kind) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (kind == MARK && !held_ && Clock::now() < read_ + DONE_TIMING) {
            flock(queue_, LOCK_EX), flock(turn_, LOCK_EX), flock(queue_, LOCK_UN);  // so that none goes twice in a row
            held_ = true, taken_ = Clock::now();
        }
        busy_ = true;
    }

    void after(Kind kind) {
        const std::lock_guard<std::mutex> lock(mutex_);
        busy_ = false, active_ = Clock::now();
        if (kind == READING) read_ = active_;
        if (kind == READING && active_ > taken_ + SHARE) end_turn();
    }

  private:
    static int lock_file(const char* name) {
        return open((getenv("TRTFIT_GPU_SHARING") + std::string(name)).c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
    }

    void end_turn() {
        if (held_) flock(turn_, LOCK_UN);
        held_ = false;
    }

    void watch() {
        for (;; std::this_thread::sleep_for(500us)) {
            const std::lock_guard<std::mutex> lock(mutex_);
            if (!busy_ && Clock::now() > active_ + PAUSE) end_turn();
        }
    }

    const int turn_ = lock_file("/turn"), queue_ = lock_file("/queue");
    std::mutex mutex_;
    bool held_ = false, busy_ = false;
    Clock::time_point taken_, active_, read_;
};

Turns& turns() {
    static Turns& only = *new Turns;  // its thread outlives every destructor
    return only;
}

constexpr int SLOTS = 12;  // a function may come in several versions
Function functions[SLOTS];
Kind kinds[SLOTS];

template <int N>
int in_turn(long first, long second, long third) {
    turns().before(kinds[N]);
    const int error = functions[N](first, second, third);
    turns().after(kinds[N]);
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
