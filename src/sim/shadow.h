#pragma once

// Who last wrote each part of a block's shared memory, and who has read it since.

#include <optional>
#include <vector>

#include "sim/order.h"

namespace tw::sim {

enum class Via : uint8_t { kThread, kCopy, kBulkLoad, kBulkStore, kWgmma };

constexpr bool in_async_proxy(Via via) { return via != Via::kThread && via != Via::kCopy; }

struct Access {
  Epoch epoch;
  int line = 0;
  Via via = Via::kThread;
};

struct Conflict {
  enum class Kind : uint8_t { kUnwritten, kUnorderedWrite, kUnorderedRead, kUnfenced };

  Kind kind{};
  uint32_t offset = 0;
  Access earlier;
};

class Shadow {
 public:
  // No write may be narrower than `granule`, a power of two.
  void reset(uint32_t bytes, uint32_t granule);

  // Each records `access`, which `lane` of `order` makes or issues, and returns its first conflict.
  std::optional<Conflict> read(uint32_t offset, uint32_t bytes, const Access& access, const WarpOrder& order,
                               int lane);
  std::optional<Conflict> write(uint32_t offset, uint32_t bytes, const Access& access, const WarpOrder& order,
                                int lane);

 private:
  static constexpr uint32_t kNone = ~uint32_t{0};

  // Reads at one time by any of 32 neighbouring agents, such as the threads of a warp.
  struct Readers {
    Access access;  // Its agent is the first of the 32.
    Mask agents;
    uint32_t next;
  };

  struct Cell {
    Access write;
    uint32_t readers = kNone;  // A list in `pool_`, newest first.
  };

  void add_reader(Cell& cell, Access access);
  void unlink(uint32_t& link);

  int shift_ = 0;
  std::vector<Cell> cells_;
  std::vector<Readers> pool_;
  uint32_t free_ = kNone;
};

}  // namespace tw::sim
