#include "runtime/tuning_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "formats/file.h"
#include "runtime/dispatch.h"

namespace tw {
namespace {

// The file is {"version": 1, "gpus": {GPU: {PROBLEM: {"schedule": TEXT, "us": NUMBER}}}}, with sorted keys,
// so that it merges well under version control.
using Json = nlohmann::json;
using Schedules = std::map<std::pair<std::string, std::string>, std::string>;  // By GPU and problem.

constexpr int kVersion = 1;
constexpr size_t kMaxBytes = 64 << 20;
constexpr int kMaxDepth = 16;

Schedules schedules_in(const Json& file) {
  Schedules schedules;
  for (const auto& [gpu, problems] : file.at("gpus").get_ref<const Json::object_t&>())
    for (const auto& [problem, entry] : problems.get_ref<const Json::object_t&>())
      schedules[{gpu, problem}] = entry.at("schedule").get<std::string>();
  return schedules;
}

Json read_tuning_file(const std::string& path) {
  const FileBytes bytes(path);
  if (bytes.view().size() > kMaxBytes)
    throw UserError("{} is over {} B, too large for a tuning file", path, kMaxBytes);
  try {
    Json file = Json::parse(bytes.view(), [&](int depth, Json::parse_event_t, Json&) {
      if (depth > kMaxDepth) throw UserError("{} is nested too deeply for a tuning file", path);
      return true;
    });
    if (file.at("version") != kVersion) {
      throw UserError(
          "{} is a tuning file of version {}, and this Tilewright reads version {}; upgrade it, or tune "
          "again",
          path, file["version"].dump(), kVersion);
    }
    schedules_in(file);
    return file;
  } catch (const Json::exception& error) {
    throw UserError("{} is not a tuning file ({}); repair it, or name another", path, error.what());
  }
}

Json read_or_start(const std::string& path) {
  std::error_code missing;
  const bool is_new = std::filesystem::file_size(path, missing) == 0 || missing;
  return is_new ? Json{{"version", kVersion}, {"gpus", Json::object()}} : read_tuning_file(path);
}

std::mutex in_use_mutex;

// The first call reads TILEWRIGHT_TUNING_FILE. If that fails, so does the next.
Schedules& in_use() {
  static Schedules& schedules = *[] {
    const char* path = std::getenv("TILEWRIGHT_TUNING_FILE");
    Schedules first = path && *path ? schedules_in(read_tuning_file(path)) : Schedules();
    return new Schedules(std::move(first));
  }();
  return schedules;
}

// Keeps processes that merge into files in one folder from losing each other's entries.
class FolderLock {
 public:
  explicit FolderLock(const std::string& file)
      : descriptor_(open(std::filesystem::absolute(file).parent_path().c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

 private:
  int descriptor_;
};

// Such as " a=bf16[4096,1]@8": the strides in elements, the batch's first if it has one, and a short
// alignment.
std::string describe(const Footprint& operand) {
  const auto stride = [&](int axis) { return operand.axes[axis].stride / size_of(operand.type); };
  return fmt::format(" {}={}[{}{},{}]{}", operand.name, name_of(operand.type),
                     stride(0) ? fmt::format("{},", stride(0)) : "", stride(1), stride(2),
                     operand.alignment < 16 ? fmt::format("@{}", operand.alignment) : "");
}

}  // namespace

std::string tuning_key(const Problem& p, int sm_limit) {
  std::string key = fmt::format("{}x{}x{}", p.m, p.n, p.k);
  if (p.batch != 1) key += fmt::format(" batch={}", p.batch);
  if (p.groups != 0) key += fmt::format(" groups={}", p.groups);
  for (const Footprint& operand : footprints_of(p))
    if (operand.slot != kSlotGroupEnds) key += describe(operand);
  if (p.precision != Precision::kFma) key += fmt::format(" precision={}", name_of(p.precision));
  if (p.is_static) key += " static";
  if (p.batch_invariant) key += " batch_invariant";
  if (sm_limit != 0) key += fmt::format(" sm_limit={}", sm_limit);
  if (!p.epilogue.is_identity()) key += " epilogue=" + to_string(p.epilogue);
  return key;
}

int load_tuning_file(const std::string& path) {
  const Schedules loaded = schedules_in(read_tuning_file(path));
  const std::lock_guard lock(in_use_mutex);
  for (const auto& [key, schedule] : loaded) in_use()[key] = schedule;
  forget_prepared();
  return static_cast<int>(loaded.size());
}

void check_can_save_tuning(const std::string& path) {
  check_writable(path);
  read_or_start(path);
}

void save_tuning(const std::string& path, const TuningEntry& entry) {
  const FolderLock lock(path);
  Json file = read_or_start(path);
  file["gpus"][entry.gpu][entry.problem] = {{"schedule", entry.schedule},
                                            {"us", std::round(entry.us * 100) / 100}};
  write_file(path, {file.dump(2), "\n"});
}

void use_tuning(const TuningEntry& entry) {
  const std::lock_guard lock(in_use_mutex);
  in_use()[{entry.gpu, entry.problem}] = entry.schedule;
  forget_prepared();
}

std::optional<std::string> tuned_schedule(const Device& device, const Problem& problem, int sm_limit) {
  const std::lock_guard lock(in_use_mutex);
  if (in_use().empty()) return std::nullopt;
  const auto found = in_use().find({device.name(), tuning_key(problem, sm_limit)});
  return found == in_use().end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tw
