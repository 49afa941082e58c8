// Memory straight from the system: zero at first, and free of charge until it is touched.
// This is all that the backend needs from the operating system.
#pragma once

#include <cstddef>

namespace tuned {

class Pages {
  public:
    Pages() = default;
    explicit Pages(size_t size);  // throws std::bad_alloc
    Pages(const Pages &) = delete;
    Pages & operator=(Pages && other) noexcept;
    ~Pages();

    char * data() const { return data_; }
    size_t size() const { return size_; }

    // Zeroes the memory by returning it. It comes back in small pages, since what is cleared is filled bit by bit.
    void reset();

  private:
    char * data_ = nullptr;
    size_t size_ = 0;
};

}  // namespace tuned
