#include <algorithm>
#include <bit>
#include <numeric>

#include "search/cost_parts.h"
#include "support/math.h"

namespace tw {
namespace {

// Accesses at `count` places, `bytes` apart.
struct Spread {
  double count = 1;
  double bytes = 0;
};

// How many aligned blocks of memory, such as cache lines, hold the accesses that these spreads add up to.
template <size_t N>
double blocks_touched(std::array<Spread, N> spreads, double access_bytes, double block_bytes) {
  std::ranges::sort(spreads, {}, &Spread::bytes);
  double run = access_bytes, runs = 1;
  for (const auto [count, bytes] : spreads) {
    if (bytes <= std::max(run, block_bytes)) {
      run += (count - 1) * bytes;
    } else {
      runs *= count;
    }
  }
  return runs * std::ceil(run / block_bytes);
}

// There is no shared memory and nothing to wait for, so an SM is limited by the instructions that it issues,
// the cache lines that they touch, and the loads that its threads keep in flight.
class TeamModel {
 public:
  TeamModel(const Problem& p, const Schedule& s, const Target& target, const Draft& d, const CostConstants& c)
      : p_(p),
        s_(s),
        d_(d),
        c_(c),
        target_(target),
        threads_(d.resources.threads),
        depth_(s.tile[2] / s.team) {
    for (const Axis axis : {kRow, kCol}) read_operand(axis);
    for (const Role role : {Role::kOutput, Role::kInput}) {
      for (const int slot : p.slots(role)) pass_result(slot);
    }
  }

  double total() const {
    const Grid& grid = d_.grid;
    const double sums = d_.loop.sum_registers(), steps = grid.steps, sms = target_.usable_sms();
    const double step = sums * depth_ * reals_in(p_.a().type) + step_.instructions;
    const double finish = end_.instructions + c_.team_tile_instructions +
                          sums * (c_.team_shuffle_instructions * std::countr_zero<unsigned>(s_.team) +
                                  operations_in(*p_.formula));
    const double blocks = std::ceil(grid.blocks / sms), warps = blocks * threads_ / 32;  // Of the busiest SM.
    const double issued = warps / 4 * (steps * step + finish) * c_.team_issue_cycles / rates_of(target_).fma;
    const double lines = warps * (steps * step_.lines + end_.lines) * c_.team_line_cycles;
    const double sectors = blocks * (steps * step_.sectors + end_.sectors) * c_.team_sector_cycles;

    const double registers = std::min(c_.team_registers + d_.registers.operands + sums, 255.0);
    // A block holds its room until its last warp ends.
    const double room = std::min(65536 / registers, 1.0 * target_.threads()) / threads_;
    const double resident = std::max(room - c_.team_idle_blocks, 1.0);
    const double alone = (steps * step + finish) * c_.team_serial_cycles / c_.cycles_per_us;
    const double waiting = std::max(blocks / resident, 1.0) * (steps * c_.team_step_latency + alone);

    double bytes =
        operand_bytes(p_, s_, kRow) + operand_bytes(p_, s_, kCol) + result_bytes(p_, d_) * grid.splits;
    for (const int slot : p_.slots(Role::kInput)) bytes += p_.bytes(slot);
    const double dram = bytes / c_.team_dram_bytes_per_us / rates_of(target_).dram;
    const double busy = slowest({issued, lines, sectors, blocks * c_.team_block_cycles}) / c_.cycles_per_us;
    return c_.team_launch + slowest({dram, waiting, busy}) +
           c_.team_tail_share * waiting / std::max(blocks / resident, 1.0);
  }

 private:
  enum Kind { kOperand, kInput, kStore };

  struct Traffic {
    double instructions = 0;  // Of a thread.
    double lines = 0;         // Of 128 bytes, that a warp's instructions touch.
    double sectors = 0;       // Of 32 bytes, that a block asks of L2.
  };

  // The tiles of so many neighbouring threads: across, down, and then through the splits and the batch.
  std::array<double, 3> tiles_of(int threads) const {
    const double teams = std::max(1.0 * threads / s_.team, 1.0);
    const double across = std::min<double>(teams, d_.grid.tiles[kCol]);
    const double down = std::min<double>(teams / across, d_.grid.tiles[kRow]);
    return {down, across, teams / across / down};
  }

  // `strides` are the bytes along the tile's rows, its columns, k, and the batch or the splits.
  void add(Traffic& traffic, double count, const std::array<double, 4>& strides, int access_bytes, int size,
           Kind kind) const {
    const bool along_k = kind == kOperand;
    const auto [row, col, k, matrix] = strides;
    const auto [down, across, matrices] = tiles_of(32);
    const double lanes = along_k ? std::min(s_.team, 32) : 1;
    const std::array<Spread, 4> warp = {{{down, row * s_.tile[kRow]},
                                         {across, col * s_.tile[kCol]},
                                         {matrices, matrix},
                                         {lanes, std::max<double>(k, access_bytes)}}};
    const auto [block_down, block_across, block_matrices] = tiles_of(threads_);
    const auto covered = [&](Axis axis, double tiles) {
      return std::min<double>(tiles * s_.tile[axis], d_.grid.extents[axis]);
    };
    const std::array<Spread, 4> block = {{{covered(kRow, block_down), row},
                                          {covered(kCol, block_across), col},
                                          {block_matrices, matrix},
                                          {along_k ? std::min<double>(s_.tile[2], p_.k) : 1, k}}};
    traffic.instructions += count * c_.team_access_instructions;
    traffic.lines += count * blocks_touched(warp, access_bytes, 128);
    // L1 merges a block's loads, but each store goes through to L2.
    traffic.sectors += kind == kStore
                           ? count * threads_ / std::max(s_.team, 32) * blocks_touched(warp, access_bytes, 32)
                           : blocks_touched(block, size, 32);
  }

  void read_operand(Axis axis) {
    const Feed& feed = d_.loop.feeds[axis];
    const bool is_left = axis == axis_in_kernel(0, s_);
    const View view = is_left ? normalized(p_, 0) : normalized(p_, 1).transposed();
    const int size = size_of(feed.type), elements = s_.tile[axis] * depth_;
    const int vector = std::gcd(feed.access.inner == kCol ? depth_ : s_.tile[axis], feed.access.vector);
    const double k = std::abs(view.col_stride) * size;
    std::array<double, 4> strides = {
        0, 0, k,
        d_.grid.splits > 1 ? k * d_.grid.steps * s_.tile[2] : 1.0 * std::abs(view.batch_stride) * size};
    strides[axis] = std::abs(view.row_stride) * size;
    for (int i = 0; i < feed.matrices; ++i)
      add(step_, 1.0 * elements / vector, strides, vector * size, size, kOperand);
    if (size < 4) step_.instructions += feed.matrices * elements * (size == 1 ? 4 : 1);
  }

  void pass_result(int slot) {
    const View view = s_.swap ? normalized(p_, slot).transposed() : normalized(p_, slot);
    if (view.is_scalar) return;
    const Access access = s_.swap ? access_of(p_, slot).transposed() : access_of(p_, slot);
    const int size = size_of(view.type), vector = access.inner == kCol || s_.tile[kCol] == 1
                                                      ? std::gcd(s_.tile[access.inner], access.vector)
                                                      : 1;
    const auto bytes = [&](int64_t stride) { return 1.0 * std::abs(stride) * size; };
    const int elements =
        (view.row_stride == 0 ? 1 : s_.tile[kRow]) * (view.col_stride == 0 ? 1 : s_.tile[kCol]);
    add(end_, ceil_div(elements, vector),
        {bytes(view.row_stride), bytes(view.col_stride), 0, bytes(view.batch_stride)}, vector * size, size,
        p_.tensor(slot).role == Role::kOutput ? kStore : kInput);
  }

  const Problem& p_;
  const Schedule& s_;
  const Draft& d_;
  const CostConstants& c_;
  const Target& target_;
  int threads_;
  int depth_;  // Of a thread's step.
  Traffic step_;
  Traffic end_;
};

}  // namespace

double teams_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                const CostConstants& constants) {
  return TeamModel(problem, schedule, target, draft, constants).total();
}

}  // namespace tw
