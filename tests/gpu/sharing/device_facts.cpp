// TensorRT 8.5 asks for the GPU's properties at every layer of every pass, and the driver answers one process at a time.

#include <string.h>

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

void* remembering(const char* name, void* function) {
    if (strcmp(name, "cuDeviceGetAttribute")) return function;
    real_attribute = (decltype(real_attribute))function;
    return (void*)attribute;
}
