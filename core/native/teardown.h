#pragma once

#include <gguf.h>

namespace transcribe {

struct FreeGguf {
    void operator()(gguf_context * file) const;
};

}  // namespace transcribe
