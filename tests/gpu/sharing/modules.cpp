// TensorRT loads and unloads a kernel's module for each of its timings, which takes longer than the timing does.

#include <elf.h>
#include <string.h>

#include <map>
#include <mutex>
#include <set>
#include <string_view>

#include "sharing.h"

static int (*real_load)(void**, const void*), (*real_unload)(void*);
static std::mutex mutex;
static auto& by_content = *new std::map<std::pair<size_t, size_t>, void*>;  // its size and hash
static auto& kept = *new std::set<void*>;

// Of a cubin or a fat binary; 0 for anything else.
static size_t size_of(const char* image) {
    if (!strncmp(image, ELFMAG, SELFMAG)) {
        const Elf64_Ehdr& header = *(const Elf64_Ehdr*)image;
        return std::max(header.e_shoff + header.e_shnum * header.e_shentsize,
                        header.e_phoff + header.e_phnum * header.e_phentsize);
    }
    const bool fat = !strncmp(image, "\x50\xed\x55\xba", 4);
    return fat ? *(const unsigned short*)(image + 6) + *(const size_t*)(image + 8) : 0;  // its header, and the rest
}

static int load(void** module, const char* image) {
    const size_t size = image ? size_of(image) : 0;
    if (!size) return real_load(module, image);
    const std::pair content(size, std::hash<std::string_view>()({image, size}));
    const std::lock_guard<std::mutex> lock(mutex);
    if (!by_content.count(content)) {
        if (const int error = real_load(module, image)) return error;
        kept.insert(by_content[content] = *module);
    }
    *module = by_content[content];
    return 0;
}

static int unload(void* module) {
    const std::lock_guard<std::mutex> lock(mutex);
    return kept.count(module) ? 0 : real_unload(module);
}

void* keeping_modules(const char* name, void* function) {
    if (!strcmp(name, "cuModuleLoadData")) {
        real_load = (decltype(real_load))function;
        return (void*)load;
    }
    if (strcmp(name, "cuModuleUnload")) return function;
    real_unload = (decltype(real_unload))function;
    return (void*)unload;
}
