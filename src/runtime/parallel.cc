#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace tw {

void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const std::function<void(int64_t done)>& progress) {
  // A container may see many more cores than it is allowed.
  static const int64_t kThreads = std::clamp(std::thread::hardware_concurrency(), 1u, 32u);
  std::atomic<int64_t> next = 0, done = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto take_turns = [&](bool reports) {
    try {
      for (int64_t i = next++; i < count; i = next++) {
        work(i);
        ++done;
        if (reports) progress(done);
      }
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 1; i < std::min(count, kThreads); ++i) threads.emplace_back(take_turns, false);
    take_turns(progress != nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tw
