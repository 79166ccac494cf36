#include "runtime/dispatch.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "runtime/background.h"
#include "runtime/compile.h"
#include "runtime/parallel.h"
#include "runtime/weights.h"
#include "search/choose.h"

namespace tw {
namespace {

constexpr size_t kTableSize = 32768;  // Of about 3 KB each.
constexpr int64_t kMaxWarmUpRows = 1 << 16;

using Prepared = std::shared_ptr<const Executable>;

// All that a plan depends on, as bytes. They last until the thread's next call.
std::string_view key_of(const Device& device, const Problem& p, const Choices& choices) {
  thread_local std::string buffer;
  std::string& key = buffer;
  const intptr_t words[] = {reinterpret_cast<intptr_t>(&device), choices.sm_limit};
  key.assign(reinterpret_cast<const char*>(words), sizeof words);
  append_key(key, p);
  return key.append(choices.schedule);
}

// The executables that were used last.
class Table {
 public:
  Prepared find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  // `make` runs outside the lock. If the table is cleared meanwhile, its result may be stale, and is not
  // kept.
  Prepared insert(std::string key, const auto& make) {
    std::unique_lock lock(mutex_);
    const int64_t clearings = clearings_;
    lock.unlock();
    Prepared made = make();
    lock.lock();
    if (clearings != clearings_ || index_.contains(key)) return made;
    entries_.emplace_front(std::move(key), made);
    index_.emplace(entries_.front().first, entries_.begin());
    if (entries_.size() > kTableSize) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return made;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    index_.clear();
    entries_.clear();
    ++clearings_;
  }

 private:
  using Entries = std::list<std::pair<std::string, Prepared>>;

  std::mutex mutex_;
  Entries entries_;  // The latest first.
  std::unordered_map<std::string_view, Entries::iterator> index_;
  int64_t clearings_ = 0;
};

Table& table() {
  static Table& instance = *new Table;
  return instance;
}

// Nothing is compiled ahead for a weight's first two values of m, so they may as well wait for kernels of
// their own.
Plan plan_to_run(const Device& device, const Problem& given, Choices choices) {
  validate(given);
  // A schedule that was tuned for the batch as it is given still counts.
  const bool keeps_batch =
      given.batch == 1 || (choices.schedule.empty() && tuned_schedule(device, given, choices.sm_limit));
  const Problem problem = keeps_batch ? given : with_batch_folded(given);
  if (!choices.shares_kernel && choices.schedule.empty() && problem.m > 0 && shares_kernels_across_m(problem))
    choices.shares_kernel = !has_an_early_m(device, problem, choices.sm_limit);
  return plan_for(device, problem, choices);
}

// A server meets many values of m, so the kernels for the others should be ready when they come.
void compile_ahead(Device& device, const Problem& problem, const Choices& choices) {
  if (device.is_simulator() || !choices.schedule.empty() || problem.batch != 1 || problem.m == 0 ||
      !shares_kernels_across_m(problem) || !has_second_m(device, problem, choices.sm_limit)) {
    return;
  }
  run_in_background([&device, problem, sm_limit = choices.sm_limit] {
    std::unordered_set<KernelSpec> seen;
    for (const int64_t m : telling_values_of_m()) {
      const Plan plan =
          plan_for(device, with_rows(problem, m), {.sm_limit = sm_limit, .shares_kernel = true});
      for (const Launch& launch : plan.launches) {
        if (seen.insert(launch.kernel).second)
          run_in_background([&device, kernel = launch.kernel] { load_kernel(device, kernel); });
      }
    }
  });
}

}  // namespace

Plan plan_for(Target target, const Problem& problem, const Choices& choices) {
  validate(problem);
  if (choices.sm_limit < 0)
    throw UserError("the SM limit is {}; give a positive one, or 0 for none", choices.sm_limit);
  if (choices.sm_limit > 0) target.sm_limit = choices.sm_limit;
  const auto choose = choices.shares_kernel ? choose_shared_schedule : choose_schedule;
  const Schedule schedule =
      choices.schedule.empty() ? choose(problem, target) : parse_schedule(choices.schedule, problem, target);
  return make_plan(problem, schedule, target);
}

Plan plan_for(const Device& device, const Problem& problem, const Choices& choices) {
  validate(problem);
  const auto tuned =
      choices.schedule.empty() ? tuned_schedule(device, problem, choices.sm_limit) : std::nullopt;
  if (!tuned) return plan_for(device.target(), problem, choices);
  try {
    return plan_for(device.target(), problem, {*tuned, choices.sm_limit});
  } catch (const UserError& error) {
    throw ScheduleError("the tuning file's schedule for {} cannot run ({}); tune again, or remove that entry",
                        to_string(problem), error.what());
  }
}

Prepared prepare(Device& device, const Problem& problem, const Choices& choices) {
  const std::string_view key = key_of(device, problem, choices);
  if (Prepared found = table().find(key)) return found;
  return table().insert(std::string(key), [&] {
    validate(problem);
    device.admit(problem);
    const Plan plan = plan_to_run(device, problem, choices);
    compile_ahead(device, plan.problem, choices);
    return std::make_shared<const Executable>(device, plan);
  });
}

Prepared prepare_without_waiting(Device& device, const Problem& problem, const Choices& choices) {
  static std::mutex mutex;
  static auto& awaited = *new std::unordered_set<std::string>;
  const std::string_view known = key_of(device, problem, choices);
  if (Prepared found = table().find(known)) return found;
  const std::string key(known);
  std::unique_lock lock(mutex);
  if (awaited.contains(key)) return nullptr;
  lock.unlock();
  device.admit(problem);
  const Plan plan = plan_to_run(device, problem, {.sm_limit = choices.sm_limit, .shares_kernel = true});
  const auto finish = [&device, key, plan] {
    return table().insert(key, [&] { return std::make_shared<const Executable>(device, plan); });
  };
  if (std::ranges::all_of(plan.launches,
                          [&](const Launch& launch) { return is_loaded(device, launch.kernel); }))
    return finish();
  const auto finish_and_forget = [finish, key] {
    Prepared finished = finish();
    const std::lock_guard forgetting(mutex);
    awaited.erase(key);
    return finished;
  };
  lock.lock();
  awaited.insert(key);
  lock.unlock();
  return run_in_background(finish_and_forget) ? nullptr : finish_and_forget();
}

void start_compiling(Device& device, const Problem& problem, const Choices& choices) {
  if (device.is_simulator()) return;
  const Plan plan = plan_to_run(device, problem, choices);
  for (const Launch& launch : plan.launches)
    run_in_background([&device, kernel = launch.kernel] { load_kernel(device, kernel); });
}

int load_tuning_file(const std::string& path) {
  const TunedSchedules loaded = read_tuning_file(path);
  add_tuned_schedules(loaded);
  table().clear();
  return static_cast<int>(loaded.size());
}

void use_tuning(const TuningEntry& entry) {
  add_tuned_schedules({{{entry.gpu, entry.problem}, entry.schedule}});
  table().clear();
}

int warm_up(Device& device, const Problem& problem, int64_t min_m, int64_t max_m, const Choices& choices) {
  validate(problem);
  if (min_m < 0 || max_m < min_m || max_m - min_m > kMaxWarmUpRows || max_m > kMaxExtent)
    throw UserError("cannot warm up M from {} to {}; give a rising range of at most {}", min_m, max_m,
                    kMaxWarmUpRows);
  if (problem.is_static && min_m != max_m)
    throw UserError("with static shapes each M has its own kernel; warm up one M at a time");
  for (const int64_t m : {max_m, min_m})
    plan_to_run(device, with_rows(problem, m), choices);  // These come first.
  std::mutex mutex;
  std::unordered_set<KernelSpec> kernels;
  std::vector<Plan> plans;  // Only those that bring a new kernel.
  parallel_for(max_m - min_m + 1, [&](int64_t i) {
    Plan plan = plan_to_run(device, with_rows(problem, min_m + i), choices);
    const std::lock_guard lock(mutex);
    const size_t known = kernels.size();
    for (const Launch& launch : plan.launches) kernels.insert(launch.kernel);
    if (kernels.size() > known) plans.push_back(std::move(plan));
  });
  return load_kernels(device, plans);
}

}  // namespace tw
