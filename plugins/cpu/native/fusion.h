// Finds the nodes, and the runs of nodes, that a tuned kernel computes.
#pragma once

#include "job.h"

namespace tuned {

// Adds the jobs for the node at `index` and any that fuse with it, and returns the index after them.
// Returns `index` itself if that node is left to ggml.
int add_tuned_jobs(Jobs & jobs, const ggml_cgraph * graph, int index, int threads);

}  // namespace tuned
