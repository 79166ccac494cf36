#include "sim/shadow.h"

namespace tw::sim {
namespace {

bool needs_fence(const Access& earlier, const Access& access, const WarpOrder& order, int lane) {
  return in_async_proxy(access.via) && !in_async_proxy(earlier.via) &&
         !order.follows_fence_after(lane, earlier.epoch);
}

}  // namespace

void Shadow::reset(uint32_t bytes, uint32_t granule) {
  shift_ = std::countr_zero(granule);
  cells_.assign((bytes + granule - 1) >> shift_, {});
  pool_.clear();
  free_ = kNone;
}

void Shadow::unlink(uint32_t& link) {
  const uint32_t node = link;
  link = pool_[node].next;
  pool_[node].next = free_;
  free_ = node;
}

void Shadow::add_reader(Cell& cell, Access access) {
  const Mask agent = bit(static_cast<int>(access.epoch.agent % kWarpSize));
  access.epoch.agent -= access.epoch.agent % kWarpSize;
  if (cell.readers != kNone) {
    Readers& newest = pool_[cell.readers];
    if (newest.access.epoch.agent == access.epoch.agent && newest.access.epoch.time == access.epoch.time &&
        newest.access.via == access.via) {
      newest.agents |= agent;
      return;
    }
  }
  // Only an agent's latest read matters, which keeps the list short.
  Mask newer = agent;
  for (uint32_t* link = &cell.readers; *link != kNone;) {
    Readers& readers = pool_[*link];
    if (readers.access.epoch.agent == access.epoch.agent) {
      readers.agents &= ~newer;
      newer |= readers.agents;
    }
    if (readers.agents == 0) {
      unlink(*link);
    } else {
      link = &readers.next;
    }
  }
  if (free_ == kNone) {
    free_ = static_cast<uint32_t>(pool_.size());
    pool_.push_back({.next = kNone});
  }
  const uint32_t node = free_;
  free_ = pool_[node].next;
  pool_[node] = {access, agent, cell.readers};
  cell.readers = node;
}

std::optional<Conflict> Shadow::read(uint32_t offset, uint32_t bytes, const Access& access,
                                     const WarpOrder& order, int lane) {
  std::optional<Conflict> conflict;
  for (uint32_t i = offset >> shift_; i <= (offset + bytes - 1) >> shift_; ++i) {
    Cell& cell = cells_[i];
    add_reader(cell, access);
    if (conflict) continue;
    if (cell.write.epoch.time == 0) {
      conflict = {Conflict::Kind::kUnwritten, i << shift_};
    } else if (!order.follows(lane, cell.write.epoch)) {
      conflict = {Conflict::Kind::kUnorderedWrite, i << shift_, cell.write};
    } else if (needs_fence(cell.write, access, order, lane)) {
      conflict = {Conflict::Kind::kUnfenced, i << shift_, cell.write};
    }
  }
  return conflict;
}

std::optional<Conflict> Shadow::write(uint32_t offset, uint32_t bytes, const Access& access,
                                      const WarpOrder& order, int lane) {
  std::optional<Conflict> conflict;
  for (uint32_t i = offset >> shift_; i <= (offset + bytes - 1) >> shift_; ++i) {
    Cell& cell = cells_[i];
    for (; cell.readers != kNone; unlink(cell.readers)) {
      const Readers& readers = pool_[cell.readers];
      for (const int index : Lanes(readers.agents)) {
        Access read = readers.access;
        read.epoch.agent += index;
        if (!conflict && !order.follows(lane, read.epoch))
          conflict = {Conflict::Kind::kUnorderedRead, i << shift_, read};
        if (!conflict && needs_fence(read, access, order, lane))
          conflict = {Conflict::Kind::kUnfenced, i << shift_, read};
      }
    }
    if (!conflict && !order.follows(lane, cell.write.epoch)) {
      conflict = {Conflict::Kind::kUnorderedWrite, i << shift_, cell.write};
    } else if (!conflict && needs_fence(cell.write, access, order, lane)) {
      conflict = {Conflict::Kind::kUnfenced, i << shift_, cell.write};
    }
    cell.write = access;
  }
  return conflict;
}

}  // namespace tw::sim
