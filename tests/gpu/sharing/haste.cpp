// TensorRT repeats a timing until the readings add up to a fixed time, and times many conversions again even with a
// full cache. So the readings are multiplied, as `timings.py` multiplies those of the cache.

#include <stdlib.h>
#include <string.h>

#include "sharing.h"

static int (*real_elapsed)(float*, void*, void*);

static int elapsed(float* milliseconds, void* start, void* end) {
    static const int factor = atoi(getenv("TRTFIT_GPU_HASTE"));
    const int error = real_elapsed(milliseconds, start, end);
    if (!error) *milliseconds *= factor;
    return error;
}

void* hastening(const char* name, void* function) {
    if (strcmp(name, "cuEventElapsedTime") || !getenv("TRTFIT_GPU_HASTE")) return function;
    real_elapsed = (decltype(real_elapsed))function;
    return (void*)elapsed;
}
