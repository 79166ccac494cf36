#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace tw {
namespace {

thread_local bool shares_the_cores = false;

}  // namespace

void parallel_for(int64_t count, const std::function<void(int64_t)>& work,
                  const std::function<void(int64_t done)>& progress) {
  // A container may see many more cores than it is allowed.
  static const int64_t kThreads = std::clamp(std::thread::hardware_concurrency(), 1u, 32u);
  const int64_t thread_count = shares_the_cores ? 1 : std::min(count, kThreads);
  std::atomic<int64_t> next = 0, done = 0;
  std::once_flag failed;
  std::exception_ptr failure;
  const auto take_turns = [&](bool reports) {
    const bool shared_before = std::exchange(shares_the_cores, shares_the_cores || thread_count > 1);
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
    shares_the_cores = shared_before;
  };
  {
    std::vector<std::jthread> threads;
    for (int64_t i = 1; i < thread_count; ++i) threads.emplace_back(take_turns, false);
    take_turns(progress != nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tw
