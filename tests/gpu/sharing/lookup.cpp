// TensorRT and its CUDA runtime find all of the driver's functions through dlsym and cuGetProcAddress.

#include <dlfcn.h>
#include <string.h>

#include "sharing.h"

using Dlsym = void* (*)(void*, const char*) noexcept;
using GetProcAddress = int (*)(const char*, void**, int, unsigned long, void*);  // the older one ignores the last

static Dlsym next_dlsym() noexcept {
    static const Dlsym found = (Dlsym)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return found;
}

void* real_dlsym(void* library, const char* name) { return next_dlsym()(library, name); }

static void* stand_in(const char* name, void* function);
static GetProcAddress getters[2];

template <int N>
static int get_proc_address(const char* name, void** function, int version, unsigned long flags, void* status) {
    const int error = getters[N](name, function, version, flags, status);
    if (error || !*function) return error;
    *function = hastening(name, taking_turns(name, stand_in(name, *function)));  // trtfit never asks this way
    return 0;
}

static void* stand_in(const char* name, void* function) {
    if (!function) return function;
    if (strncmp(name, "cuGetProcAddress", 16)) return keeping_modules(name, remembering(name, function));
    void* const own[] = {(void*)get_proc_address<0>, (void*)get_proc_address<1>};
    for (int at = 0; at < 2; at++) {
        if (!getters[at]) getters[at] = (GetProcAddress)function;
        if (getters[at] == function) return own[at];
    }
    return function;
}

__attribute__((noinline)) static void* cuda_dlsym(void* library, const char* name) noexcept {
    cache_kernels();
    return stand_in(name, real_dlsym(library, name));
}

// Other names go on in a tail call, since dlsym looks at who has called it.
extern "C" void* dlsym(void* library, const char* name) noexcept {
    const bool cuda = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
    return cuda ? cuda_dlsym(library, name) : next_dlsym()(library, name);
}
