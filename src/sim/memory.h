#pragma once

// From addresses to bytes, with every check on the way. Where an access is refused, its hazard has been
// reported.

#include <optional>

#include "sim/decoder.h"
#include "sim/machine.h"

namespace tw::sim {

enum class Use : uint8_t { kRead, kWrite };

// An address in a space other than the generic one.
struct Pointer {
  Space space = Space::kGlobal;
  uint64_t address = 0;
};

// Where a space lies among generic addresses. No host address is there, so global ones need no window.
constexpr uint64_t window_of(Space space) {
  if (space == Space::kGeneric || space == Space::kGlobal) return 0;
  return uint64_t{0x70 + static_cast<unsigned>(space == Space::kShared ? Space::kCluster : space)} << 56;
}

constexpr bool is_shared(Space space) { return space == Space::kShared || space == Space::kCluster; }

Pointer pointer_at(const Warp& warp, int lane, const Address& address);

struct SharedPlace {
  Block* block = nullptr;
  uint32_t offset = 0;

  std::byte* data() const { return block->shared.data() + offset; }
  SharedPlace operator+(uint32_t bytes) const { return {block, offset + bytes}; }
};

std::optional<SharedPlace> find_shared(Warp& warp, int lane, Pointer pointer, uint64_t bytes,
                                       uint32_t alignment);

// Checks an access against earlier ones, and records it. An access at `excused` is known to be over.
void touch_shared(Warp& warp, int lane, SharedPlace place, uint32_t bytes, Use use, const Access& access,
                  Epoch excused = {});

// Notes that `place`'s block must not exit before `access` is done.
void visit(Warp& warp, int lane, SharedPlace place, const Access& access, std::optional<Epoch> signal = {});
void check_visits_are_over(const Block& block);

inline Access by_thread(const Warp& warp, int lane) { return {warp.order.now(lane), warp.op->line}; }

// A thread's own access to any space. Null if it is refused.
std::byte* reach(Warp& warp, int lane, Pointer pointer, uint64_t bytes, uint32_t alignment, Use use);

}  // namespace tw::sim
