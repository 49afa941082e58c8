#include "pages.h"

#include <new>
#include <utility>

#if defined(_WIN32)
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace tuned {
namespace {

// With `at`, the pages that are there are replaced.
char * map_pages(void * at, size_t size) {
#if defined(_WIN32)
    if (at) VirtualFree(at, size, MEM_DECOMMIT);
    void * memory = VirtualAlloc(at, size, at ? MEM_COMMIT : MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (!memory) throw std::bad_alloc();
#else
    void * memory = mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
#endif
#if defined(MADV_HUGEPAGE)
    if (!at) madvise(memory, size, MADV_HUGEPAGE);
#endif
    return static_cast<char *>(memory);
}

void unmap_pages(void * at, [[maybe_unused]] size_t size) {
#if defined(_WIN32)
    VirtualFree(at, 0, MEM_RELEASE);
#else
    munmap(at, size);
#endif
}

}  // namespace

Pages::Pages(size_t size) : data_(map_pages(nullptr, size)), size_(size) {}

Pages & Pages::operator=(Pages && other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
}

Pages::~Pages() {
    if (data_) unmap_pages(data_, size_);
}

void Pages::reset() { map_pages(data_, size_); }

}  // namespace tuned
