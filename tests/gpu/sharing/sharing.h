// Preloaded into builds that run side by side on one GPU. docs/gpu-tests.md says why.
#pragma once

void* real_dlsym(void* library, const char* name);
void* taking_turns(const char* name, void* function);  // a driver's function, or one that stands in for it
void cache_kernels();
#ifdef COUNTING
enum { MODE, DELAYS, DELAY_NS, HELD_NS, LAUNCHES, TURNS, HITS, MISSES, FAILS, LATE, COMPILE_NS };
long* counters();
#define COUNT(what, more) __sync_fetch_and_add(counters() + what, more)
#else
#define COUNT(what, more)
#endif
