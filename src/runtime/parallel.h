#pragma once

#include <cstdint>
#include <functional>

namespace tw {

// Runs work(0) to work(count - 1) on all cores, this thread's among them, which calls `progress` after each
// of its turns. The first exception stops new turns, and is rethrown when the others have ended. A loop
// inside another stays on its thread.
void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const std::function<void(int64_t done)>& progress = {});

}  // namespace tw
