// TensorRT 8.5 compiles the same elementwise kernels again in every build. It calls its NVRTC through
// exported pointers, which this turns to a cache in the folder $TRTFIT_GPU_SHARING. Other versions are left alone.

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "sharing.h"

namespace {

enum { CUBIN, PTX, NAMES };  // in a program's results

struct Program {
    std::string given;  // all that the results depend on
    std::vector<std::string> names, results;
};

int (*real_create)(void**, const char*, const char*, int, const char* const*, const char* const*);
int (*real_add_name)(void*, const char*);
int (*real_compile)(void*, int, const char* const*);
int (*real_size[2])(void*, size_t*);
int (*real_code[2])(void*, char*);
int (*real_lowered_name)(void*, const char*, const char**);

Program& program_at(void* handle) {
    static std::mutex mutex;
    static std::map<void*, Program> programs;  // NVRTC uses few addresses, so none is ever removed
    const std::lock_guard<std::mutex> lock(mutex);
    return programs[handle];
}

void add(Program& program, const char* text) { program.given.append(text ? text : "").push_back(0); }

std::string path_of(const Program& program) {
    const std::hash<std::string> hash;
    const std::string name = std::to_string(hash(program.given)) + "-" + std::to_string(hash("." + program.given));
    return std::string(getenv("TRTFIT_GPU_SHARING")) + "/" + name + ".kernel";
}

bool load(Program& program) {
    std::ifstream file(path_of(program), std::ios::binary);
    for (size_t size; file.read((char*)&size, sizeof size);) {
        program.results.emplace_back(size, 0);
        file.read(program.results.back().data(), size);
    }
    return !program.results.empty();
}

void save(void* handle, const Program& program) {
    std::vector<std::string> results;
    for (int kind : {CUBIN, PTX}) {
        size_t size = 0;
        results.emplace_back(real_size[kind](handle, &size) ? 0 : size, 0);
        if (!results.back().empty() && real_code[kind](handle, results.back().data())) return;
    }
    for (const std::string& name : program.names) {
        const char* lowered;
        if (real_lowered_name(handle, name.c_str(), &lowered)) return;
        results.push_back(lowered);
    }
    const std::string path = path_of(program), partial = path + std::to_string(gettid());
    std::ofstream file(partial, std::ios::binary);
    for (const std::string& result : results) {
        const size_t size = result.size();
        file.write((const char*)&size, sizeof size) << result;
    }
    if (file.flush()) rename(partial.c_str(), path.c_str());
}

int create(void** handle, const char* source, const char* name, int count, const char* const* headers,
           const char* const* header_names) {
    if (const int error = real_create(handle, source, name, count, headers, header_names)) return error;
    Program& program = program_at(*handle) = {};
    add(program, source), add(program, name);
    for (int at = 0; at < count; at++) add(program, headers[at]), add(program, header_names[at]);
    return 0;
}

int add_name(void* handle, const char* name) {
    add(program_at(handle), name), program_at(handle).names.push_back(name);
    return real_add_name(handle, name);
}

int compile(void* handle, int count, const char* const* options) {
    Program& program = program_at(handle);
    for (int at = 0; at < count; at++) add(program, options[at]);
    program.results.clear();
    if (load(program)) return 0;
    const int error = real_compile(handle, count, options);
    if (!error) save(handle, program);
    return error;
}

template <int KIND>
int size_of(void* handle, size_t* size) {
    const Program& program = program_at(handle);
    if (program.results.empty()) return real_size[KIND](handle, size);
    *size = program.results[KIND].size();
    return 0;
}

template <int KIND>
int code_of(void* handle, char* code) {
    const Program& program = program_at(handle);
    if (program.results.empty()) return real_code[KIND](handle, code);
    memcpy(code, program.results[KIND].data(), program.results[KIND].size());
    return 0;
}

int lowered_name(void* handle, const char* name, const char** lowered) {
    const Program& program = program_at(handle);
    for (size_t at = 0; NAMES + at < program.results.size(); at++) {
        if (program.names[at] != name) continue;
        *lowered = program.results[NAMES + at].c_str();
        return 0;
    }
    return real_lowered_name(handle, name, lowered);
}

void replace_pointers(void* library) {
    const struct {
        std::string name;
        void *real, *own;
    } functions[] = {
        {"nvrtcCreateProgram", &real_create, (void*)create},
        {"nvrtcAddNameExpression", &real_add_name, (void*)add_name},
        {"nvrtcCompileProgram", &real_compile, (void*)compile},
        {"nvrtcGetCUBINSize", &real_size[CUBIN], (void*)size_of<CUBIN>},
        {"nvrtcGetCUBIN", &real_code[CUBIN], (void*)code_of<CUBIN>},
        {"nvrtcGetPTXSize", &real_size[PTX], (void*)size_of<PTX>},
        {"nvrtcGetPTX", &real_code[PTX], (void*)code_of<PTX>},
        {"nvrtcGetLoweredName", &real_lowered_name, (void*)lowered_name},
    };
    std::vector<void**> pointers;
    for (const auto& function : functions) {
        const std::string symbol = "_ZN5pwgen" + std::to_string(function.name.size()) + function.name + "E";
        void** pointer = (void**)real_dlsym(library, symbol.c_str());
        if (!pointer || mprotect((void*)((size_t)pointer & -getpagesize()), 1, PROT_READ | PROT_WRITE)) return;
        pointers.push_back(pointer);
    }
    for (size_t at = 0; at < pointers.size(); at++) {
        *(void**)functions[at].real = *pointers[at];
        *pointers[at] = functions[at].own;
    }
}

}  // namespace

void cache_kernels() {
    static bool done;
    void* library = done ? nullptr : dlopen("libnvinfer.so.8", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || done) return;  // opening it can run cuBLAS's constructors, which come here too
    done = true;
    const auto version = (int (*)())real_dlsym(library, "getInferLibVersion");
    if (version && version() / 100 == 85) replace_pointers(library);
}
