#include "runtime/weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace tw {
namespace {

constexpr size_t kRememberedWeights = 32768;

struct Weight {
  std::vector<int64_t> early_ms;
  bool told_of_second_m = false;
};

bool note_and_ask(const Device& device, const Problem& problem, int sm_limit,
                  const std::function<bool(Weight&)>& ask) {
  static std::mutex mutex;
  static auto& weights = *new std::unordered_map<std::string, Weight>;
  Problem any = with_rows(problem, 1);
  for (View& view : any.views) view.batch_stride = problem.groups > 0 ? view.batch_stride : 0;
  std::string key = fmt::format("{} {} ", static_cast<const void*>(&device), sm_limit);
  append_key(key, any);
  const std::lock_guard lock(mutex);
  if (weights.size() > kRememberedWeights) weights.clear();
  Weight& weight = weights[std::move(key)];
  if (weight.early_ms.size() < 2 && std::ranges::count(weight.early_ms, problem.m) == 0)
    weight.early_ms.push_back(problem.m);
  return ask(weight);
}

}  // namespace

Problem with_rows(Problem problem, int64_t m) {
  for (int slot = 0; slot < std::ssize(problem.views); ++slot) {
    const Tensor& tensor = problem.tensor(slot);
    View& view = problem.views[slot];
    if (tensor.role == Role::kInput && m == 1)
      view.row_stride = 0;  // One row cannot be told from a broadcast.
    const bool has_rows = tensor.role == Role::kInput
                              ? view.row_stride != 0
                              : !tensor.is_right() && !(tensor.fold && tensor.fold->axis == 0);
    if (!has_rows) continue;
    const int64_t cols = problem.shape(slot).cols;
    if (view.row_stride == 1 && view.col_stride == problem.m) view.col_stride = m;
    if (view.batch_stride == problem.m * cols) view.batch_stride = m * cols;
  }
  problem.m = m;
  return problem;
}

bool has_an_early_m(const Device& device, const Problem& problem, int sm_limit) {
  return note_and_ask(device, problem, sm_limit, [&](const Weight& weight) {
    return std::ranges::count(weight.early_ms, problem.m) > 0;
  });
}

bool has_second_m(const Device& device, const Problem& problem, int sm_limit) {
  return note_and_ask(device, problem, sm_limit, [](Weight& weight) {
    return weight.early_ms.size() > 1 && !std::exchange(weight.told_of_second_m, true);
  });
}

}  // namespace tw
