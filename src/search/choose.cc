#include "search/choose.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <ranges>
#include <set>
#include <span>
#include <unordered_map>

#include "search/cost.h"
#include "search/space.h"
#include "support/math.h"

namespace tw {
namespace {

constexpr size_t kTilesInQuickSearch = 8;
constexpr size_t kSchedulesToRecheck = 12;
constexpr size_t kRememberedRanges = 4096;
constexpr double kTolerableSlowdown = 1.1;
constexpr double kGainWorthAKernel = 1.015;

// The values of m that a search is made for. Each may bring a kernel, and a weight should need at most 32.
constexpr int64_t kAnchors[] = {1,   8,   16,  32,   48,   64,   96,   128,  160,  192,  256, 320,
                                384, 512, 768, 1024, 1280, 1536, 2048, 3072, 4096, 6144, 8192};

Problem never_empty(Problem problem) {
  for (int64_t* extent : {&problem.m, &problem.n, &problem.k, &problem.batch})
    *extent = std::max<int64_t>(*extent, 1);
  return problem;
}

// The least and the greatest of the values of m that share a search with the problem's.
std::array<int64_t, 2> range_of_m(const Problem& problem) {
  if (!shares_kernels_across_m(problem)) return {problem.m, problem.m};
  const int64_t* anchor = std::ranges::lower_bound(kAnchors, problem.m);
  if (anchor != std::end(kAnchors)) return {anchor == kAnchors ? 1 : anchor[-1] + 1, *anchor};
  const int64_t eighth = std::bit_floor(static_cast<uint64_t>(problem.m - 1)) / 8;
  const int64_t greatest = round_up(problem.m, eighth);
  return {greatest - eighth + 1, std::min(greatest, kMaxExtent)};
}

Problem with_m(Problem problem, int64_t m) {
  problem.m = m;
  return problem;
}

Space::Visit collect(const Problem& problem, const Target& target, std::vector<Candidate>& found) {
  return [&](const Schedule& schedule, const Draft& draft) {
    found.push_back({schedule, predict_us(problem, schedule, target, draft)});
  };
}

// Tries every tile, and then the variants of the best few.
std::vector<Candidate> search(const Problem& problem, const Target& target, size_t tiles_to_vary) {
  const Space space(problem, target);
  std::vector<Candidate> found;
  const Space::Visit visit = collect(problem, target, found);
  std::vector<Candidate> tiles;
  found.reserve(1024);
  for (const Schedule& tile : space.tiles()) {
    const auto before = std::ssize(found);
    space.offer_basics(tile, visit);
    const auto best =
        std::ranges::min_element(found.begin() + before, found.end(), {}, &Candidate::predicted_us);
    if (best != found.end()) tiles.push_back({tile, best->predicted_us});
  }
  std::ranges::stable_sort(tiles, {}, &Candidate::predicted_us);
  tiles.resize(std::min(tiles.size(), tiles_to_vary));
  for (const Candidate& tile : tiles) space.offer_variants(tile.schedule, visit);
  return found;
}

// The schedules for a range of m. One that a smaller m leaves loading zeros may be far slower
// there than at the top of the range, and is then judged by that.
std::vector<Candidate> search_range(const Problem& problem, const Target& target) {
  const auto [least, greatest] = range_of_m(problem);
  std::vector<Candidate> found = search(with_m(problem, greatest), target, kTilesInQuickSearch);
  const auto best = std::span(found).first(std::min(found.size(), kSchedulesToRecheck));
  std::ranges::partial_sort(found, found.begin() + std::ssize(best), {}, &Candidate::predicted_us);
  const Problem smallest = with_m(problem, least);
  for (Candidate& each : best) {
    const Draft draft = make_draft(smallest, each.schedule, target);
    if (!draft.refusal.empty()) continue;
    const double there = predict_us(smallest, each.schedule, target, draft);
    each.predicted_us = std::max(each.predicted_us, there / kTolerableSlowdown);
  }
  return found;
}

// The best of them, remembered for the whole range.
std::vector<Candidate> best_in_range(const Problem& problem, const Target& target) {
  static std::mutex mutex;
  static auto& known = *new std::unordered_map<std::string, std::vector<Candidate>>;
  std::string key = fmt::format("{} {} {} {} {} {} {} ", range_of_m(problem)[0], target.gigabytes_per_second,
                                target.sm, target.sm_count, target.shared_bytes, target.sm_limit,
                                fmt::join(target.sms_in_clusters, " "));
  append_key(key, with_m(problem, range_of_m(problem)[1]));
  std::unique_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  lock.unlock();
  std::vector<Candidate> found = search_range(problem, target);
  const auto best = found.begin() + std::min(found.size(), kSchedulesToRecheck);
  std::ranges::partial_sort(found, best, {}, &Candidate::predicted_us);
  lock.lock();
  if (known.size() >= kRememberedRanges) known.clear();
  return known[key] = {found.begin(), best};
}

// Whether each element is one sum, in the order of k, that nothing later adds to another.
bool sums_in_order(const Problem& p, const Schedule& s) {
  return !p.formula->has_folds() && !p.formula->is_quantized() && s.split == 1 && s.team == 0;
}

// Whether two such schedules give the same bits. Sums are promoted once a step, a swap reorders a product's
// parts, and a group's last step along k starts with its zeros.
bool round_alike(const Problem& p, const Schedule& a, const Schedule& b) {
  if (a.multiply != b.multiply || a.loader != b.loader) return false;
  const bool follows_steps =
      is_split(p.precision) || is_complex(p.a().type) || is_fp8(p.a().type) || p.groups_along_k;
  return !follows_steps || (a.swap == b.swap && a.tile[2] == b.tile[2]);
}

}  // namespace

// Where m is an inner axis, its value decides how memory is accessed. Nor does a tiny matrix grow. Among
// the fewest grouped rows, each is another matrix to read.
bool shares_kernels_across_m(const Problem& p) {
  const auto runs_along_m = [](const View& view) { return view.row_stride == 1 && view.col_stride > 1; };
  return !p.is_static && !runs_along_m(p.a()) && !runs_along_m(p.out()) &&
         (p.m > 8 || (p.n > 8 && p.groups == 0));
}

std::vector<int64_t> telling_values_of_m() {
  std::vector<int64_t> values;
  for (int64_t below = 0; const int64_t anchor : kAnchors) {
    for (int64_t m = anchor; m > below; m -= anchor <= 128 ? anchor : 32) values.push_back(m);
    below = anchor;
  }
  return values;
}

std::vector<Candidate> rank_schedules(const Problem& problem, const Target& target) {
  std::vector<Candidate> ranked = search(never_empty(problem), target, SIZE_MAX);
  std::ranges::stable_sort(ranked, {}, &Candidate::predicted_us);
  std::set<std::string> seen;
  std::erase_if(ranked, [&](const Candidate& each) { return !seen.insert(to_string(each.schedule)).second; });
  return ranked;
}

std::vector<Candidate> shortlist(const std::vector<Candidate>& ranked, int count) {
  if (count >= std::ssize(ranked)) return ranked;
  const int best = (count + 1) / 2;
  const double reach = std::min<double>(std::ssize(ranked), 8.0 * count) - count;
  std::vector<Candidate> chosen(ranked.begin(), ranked.begin() + best);
  for (int i = best; i < count; ++i)
    chosen.push_back(ranked[i + static_cast<int>(reach * std::pow((i + 1.0 - best) / (count - best), 2))]);
  return chosen;
}

Schedule choose_shared_schedule(const Problem& given, const Target& target) {
  const Problem problem = never_empty(given);
  const Space space(problem, target);
  std::vector<Candidate> near = best_in_range(problem, target);
  std::vector<Candidate> found;
  const Space::Visit visit = collect(problem, target, found);
  while (found.empty() && !near.empty()) {
    const auto best = std::ranges::min_element(near, {}, &Candidate::predicted_us);
    space.offer(best->schedule, visit);
    near.erase(best);
  }
  if (found.empty()) found = search(problem, target, kTilesInQuickSearch);
  if (found.empty())
    return parse_schedule(problem.formula->is_quantized() ? "mma-pipelined" : "fma", problem,
                          target);  // Planning it will say what is wrong.
  // A smaller m leaves SMs idle, and the count of splits needs no kernel of its own.
  if (const int splits = found[0].schedule.split; splits > 1) {
    Schedule more = found[0].schedule;
    for (more.split = splits + 1; more.split <= std::min(2 * splits, 1024); more.split += 1 + splits / 16)
      space.offer(more, visit);
  }
  // The range below has a kernel anyway, and near their border it may fit better.
  if (const auto [least, greatest] = range_of_m(problem);
      least > Space::kFewRows && 2 * problem.m < least + greatest) {
    for (const Candidate& best : best_in_range(with_m(problem, least - 1), target) | std::views::take(1))
      space.offer(best.schedule, visit);
  }
  for (Schedule tile : space.spare_tiles()) {
    space.offer(tile, visit);
    // FMA has so few tiles that their kernels for split sums fit within the 32 too.
    tile.split = found[0].schedule.split;
    if (tile.split > 1 && tile.multiply == MultiplyKind::kFma) space.offer(tile, visit);
  }
  return std::ranges::min(found, {}, &Candidate::predicted_us).schedule;
}

Schedule choose_schedule(const Problem& given, const Target& target) {
  const Problem problem = never_empty(given);
  Schedule shared = choose_shared_schedule(problem, target);
  if (problem.m <= Space::kFewRows || !shares_kernels_across_m(problem) || !sums_in_order(problem, shared))
    return shared;
  const Draft draft = make_draft(problem, shared, target);
  if (!draft.refusal.empty()) return shared;
  Candidate best = {shared, predict_us(problem, shared, target, draft) / kGainWorthAKernel};
  const bool is_searched = problem.m == range_of_m(problem)[1];
  for (const Candidate& each :
       is_searched ? best_in_range(problem, target) : search(problem, target, kTilesInQuickSearch)) {
    if (each.predicted_us < best.predicted_us && sums_in_order(problem, each.schedule) &&
        round_alike(problem, shared, each.schedule))
      best = each;
  }
  return best.schedule;
}

}  // namespace tw
