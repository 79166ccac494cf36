#pragma once

// Happens-before, by vector clocks.
//
// An agent is anything whose actions are ordered among themselves: a thread, a thread's cp.async copies, its
// bulk stores, a warpgroup's wgmma operations, or the phases of an mbarrier. Data moves as soon as an
// asynchronous instruction is issued, but the access belongs to such an agent, and a thread learns of it only
// by the matching wait. So a missing wait and a missing barrier are found in one way, in any order of warps.

#include <memory>
#include <vector>

#include "sim/lanes.h"

namespace tw::sim {

using Agent = uint32_t;
using Time = int32_t;  // 0 is before everything.

// A thread is known at this time once it is known to run. Its accesses come later.
inline constexpr Time kStarted = 1;

struct Epoch {
  Agent agent = 0;
  Time time = 0;

  bool operator==(const Epoch&) const = default;
};

class Clock {
 public:
  bool covers(Epoch epoch) const {
    return epoch.time <= (epoch.agent < times_.size() ? times_[epoch.agent] : 0);
  }
  void raise(Epoch epoch);
  void join(const Clock& other);

 private:
  std::vector<Time> times_;
};

struct Knowledge {
  Clock done;
  Clock fenced;  // What a proxy fence has also shown to the async proxy.

  void join(const Knowledge& other) {
    done.join(other.done);
    fenced.join(other.fenced);
  }
};

// What each lane of a warp knows. Lanes share their clocks where they can, and so keep their own entries
// apart.
class WarpOrder {
 public:
  WarpOrder() = default;
  WarpOrder(Agent first_thread, Agent first_copier);

  Epoch now(int lane) const { return {first_thread_ + lane, now_}; }
  Epoch copy_now(int lane) const { return {first_copier_ + lane, now_}; }
  Time tick() { return now_++; }

  bool follows(int lane, Epoch epoch) const {
    if (epoch.agent == first_thread_ + lane) return true;
    if (epoch.agent == first_copier_ + lane && epoch.time <= own_[lane].copied) return true;
    return known_[lane]->done.covers(epoch);
  }
  bool follows_fence_after(int lane, Epoch epoch) const;

  // One of each set of `lanes` that know the same of other threads.
  Mask representatives(Mask lanes) const;

  // A relaxed release passes on only what came before a fence.
  void release(Mask lanes, Knowledge& into, bool relaxed = false);
  void acquire(Mask lanes, const Knowledge& from);
  void adopt(Mask lanes, const std::shared_ptr<const Knowledge>& all);  // Which has what `lanes` know.
  void learn(Mask lanes, Epoch epoch);
  void finish_copies(int lane, Time up_to);
  void fence(Mask lanes) { release(lanes, behind_fence_); }
  void fence_only(Mask lanes, Epoch epoch);
  void fence_proxy(Mask lanes);

 private:
  struct Own {
    Time copied = 0;
    Time fenced = 0;
    Time fenced_copies = 0;
  };

  Mask sharing_with(int lane, Mask lanes) const;
  template <typename Change>
  void update(Mask lanes, Change change);

  Agent first_thread_ = 0;
  Agent first_copier_ = 0;
  Time now_ = kStarted + 1;
  Knowledge behind_fence_;
  PerLane<std::shared_ptr<const Knowledge>> known_;
  PerLane<Own> own_;
};

// Committed groups of asynchronous operations, each known by the time of its last.
class Groups {
 public:
  static constexpr int kMaxPending = 255;  // That a wait may ask for.

  void commit(Time last);

  // Retires all but the newest `pending`. Returns the time up to which operations are complete.
  Time wait(size_t pending);

 private:
  std::vector<Time> ends_;
  Time complete_ = 0;
};

}  // namespace tw::sim
