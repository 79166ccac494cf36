#pragma once

#include <functional>
#include <vector>

#include "plan/draft.h"

namespace tw {

// The schedules that might be the fastest for a problem: a few hundred tiles, and variants of each.
class Space {
 public:
  using Visit = std::function<void(const Schedule&, const Draft&)>;  // Sees only legal schedules.

  static constexpr int64_t kFewRows = 128;  // Up to this m, a tile in finer steps along it would gain little.

  Space(const Problem& problem, const Target& target) : problem_(problem), target_(target) {}

  std::vector<Schedule> tiles() const;  // In their plainest form. Some are not legal.

  // Tiles in fine steps along m, whose few kernels any m may use to fill its last wave.
  std::vector<Schedule> spare_tiles() const;

  // Completes a schedule and visits it. Returns its draft if it is legal.
  std::optional<Draft> offer(Schedule schedule, const Visit& visit) const;
  void offer_basics(const Schedule& tile, const Visit& visit) const;  // Enough to judge the tile by.
  void offer_variants(const Schedule& tile, const Visit& visit) const;

 private:
  Schedule start(std::string_view name) const;
  Extents extents(const Schedule& schedule) const;
  bool may_swap() const;
  int fed_bytes(const Schedule& schedule) const;  // Of an element in shared memory.
  bool has_many_waves(const Schedule& schedule) const;
  void add_wgmma_tiles(std::vector<Schedule>& tiles) const;
  void add_narrow_tiles(std::vector<Schedule>& tiles) const;
  void add_widening_tiles_behind_tma(std::vector<Schedule>& tiles) const;
  void add_fma_tiles_behind_tma(std::vector<Schedule>& tiles) const;
  void add_f64_tiles(std::vector<Schedule>& tiles) const;
  void add_block_tiles(std::vector<Schedule>& tiles, MultiplyKind multiply) const;
  void add_team_tiles(std::vector<Schedule>& tiles) const;
  bool can_fill(const Schedule& schedule, ir::Shape cluster) const;
  bool offer_with_splits(Schedule schedule, const Visit& visit) const;
  void offer_rings(Schedule schedule, const Visit& visit) const;

  const Problem& problem_;
  const Target& target_;
};

}  // namespace tw
