#include "pages.h"

#include <sys/mman.h>

#include <new>
#include <utility>

namespace tuned {
namespace {

char * map_pages(void * at, size_t size) {
    void * memory = mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    return static_cast<char *>(memory);
}

}  // namespace

Pages::Pages(size_t size) : data_(map_pages(nullptr, size)), size_(size) {
#ifdef MADV_HUGEPAGE
    madvise(data_, size_, MADV_HUGEPAGE);
#endif
}

Pages & Pages::operator=(Pages && other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
}

Pages::~Pages() {
    if (data_) munmap(data_, size_);
}

void Pages::reset() { map_pages(data_, size_); }

}  // namespace tuned
