#pragma once

#include <functional>

#include "plan/tiling.h"

namespace tw {

enum class Breadth {
  kMenu,  // A fixed few kernels, which every m can share.
  kWide,
};

// Calls `visit` with each legal schedule that might be the fastest.
void for_each_schedule(const Problem& problem, const Target& target, Breadth breadth,
                       const std::function<void(const Schedule&, const Tiling&)>& visit);

}  // namespace tw
