// Preloaded into builds that run side by side on one GPU. docs/gpu-tests.md says why.
#pragma once

void* real_dlsym(void* library, const char* name);
void cache_kernels();

// Each gives the driver's function of that name, or one that stands in for it.
void* remembering(const char* name, void* function);
void* keeping_modules(const char* name, void* function);
void* taking_turns(const char* name, void* function);
void* hastening(const char* name, void* function);
