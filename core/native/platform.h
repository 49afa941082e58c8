// All that the binding needs from the operating system.
#pragma once

#include <stdexcept>
#include <string>

#if defined(_WIN32)
#undef NOMINMAX
#define NOMINMAX
#include <windows.h>

#include <filesystem>
#else
#include <dlfcn.h>
#endif

namespace transcribe {

// Null if there is no such symbol. The library stays open for good, since its registry is static.
inline void * library_symbol(const std::string & path, const char * name) {
#if defined(_WIN32)
    const DWORD folders = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
    HMODULE library = LoadLibraryExW(std::filesystem::u8path(path).c_str(), nullptr, folders);
    if (!library) throw std::runtime_error(path + " cannot be opened: Windows error " + std::to_string(GetLastError()));
    return reinterpret_cast<void *>(GetProcAddress(library, name));
#else
    void * library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) throw std::runtime_error(dlerror());
    return dlsym(library, name);
#endif
}

}  // namespace transcribe
