// TensorRT 8.5 asks for the GPU's properties at every layer of every pass, and the driver answers one process at a time.

#include <string.h>

#include <chrono>
#include <map>
#include <mutex>

#include "sharing.h"

static int (*real_attribute)(int*, int, int);

static int attribute(int* value, int which, int device) {
    static std::mutex mutex;
    static auto& known = *new std::map<std::pair<int, int>, int>;
    const std::lock_guard<std::mutex> lock(mutex);
    if (!known.count({which, device})) {
        if (const int error = real_attribute(value, which, device)) return error;
        known[{which, device}] = *value;
    }
    *value = known[{which, device}];
    return 0;
}

static int (*real_memory)(size_t*, size_t*);

static int memory(size_t* free, size_t* total) {
    static size_t known[2];
    static std::chrono::steady_clock::time_point stale;
    if (std::chrono::steady_clock::now() > stale) {
        if (const int error = real_memory(known, known + 1)) return error;
        stale = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    }
    if (free) *free = known[0];
    if (total) *total = known[1];
    return 0;
}

void* remembering(const char* name, void* function) {
    if (!strncmp(name, "cuMemGetInfo", 12) && (!real_memory || real_memory == function)) {
        real_memory = (decltype(real_memory))function;
        return (void*)memory;
    }
    if (strcmp(name, "cuDeviceGetAttribute")) return function;
    real_attribute = (decltype(real_attribute))function;
    return (void*)attribute;
}
