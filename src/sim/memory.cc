#include "sim/memory.h"

#include <algorithm>
#include <cstring>

#include "sim/image.h"
#include "sim/undefined.h"

namespace tw::sim {
namespace {

std::string_view verb(Use use) { return use == Use::kRead ? "read" : "write"; }

bool is_aligned(const Warp& warp, int lane, uint64_t address, uint32_t alignment) {
  if ((address & (alignment - 1)) == 0) return true;
  warp.report(HazardKind::kMisaligned, lane, address, "{} needs an address that is a multiple of {}",
              warp.op->name, alignment);
  return false;
}

bool fits(uint64_t offset, uint64_t bytes, uint64_t size) { return offset <= size && bytes <= size - offset; }

void report_outside_buffers(const Warp& warp, int lane, uint64_t address, uint64_t bytes, Use use) {
  const Buffer* nearest = nullptr;
  uint64_t least = 1 << 20;  // Anything further is not a near miss.
  for (const Buffer& buffer : warp.cluster->grid.buffers) {
    const auto start = reinterpret_cast<uint64_t>(buffer.data);
    const uint64_t distance =
        address < start ? start - address : address - std::min(address, start + buffer.bytes);
    if (distance < least) {
      least = distance;
      nearest = &buffer;
    }
  }
  if (!nearest)
    return warp.report(HazardKind::kOutOfBounds, lane, address, "a {} of {} B is in no buffer", verb(use),
                       bytes);
  warp.report(HazardKind::kOutOfBounds, lane, address, "a {} of {} B at offset {} of '{}', which has {} B{}",
              verb(use), bytes, static_cast<int64_t>(address - reinterpret_cast<uint64_t>(nearest->data)),
              nearest->name, nearest->bytes,
              use == Use::kWrite && !nearest->writable ? " and is read-only" : "");
}

bool holds(const Buffer& buffer, uint64_t address, uint64_t bytes, Use use) {
  return fits(address - reinterpret_cast<uint64_t>(buffer.data), bytes, buffer.bytes) &&
         (use == Use::kRead || buffer.writable);
}

const Buffer* find_buffer(const Warp& warp, uint64_t address, uint64_t bytes, Use use) {
  Grid& grid = warp.cluster->grid;
  const size_t count = grid.buffers.size();
  uint32_t& at = grid.last_buffer[grid.code.index_of(*warp.op)];
  for (size_t tried = 0; tried < count; ++tried, at = at + 1 == count ? 0 : at + 1) {
    if (!holds(grid.buffers[at], address, bytes, use)) continue;
    grid.found_is_watched = grid.watched[at];
    return &grid.buffers[at];
  }
  const auto& heap = grid.code.image->heap;
  const auto after = heap.upper_bound(address);
  grid.found_is_watched = true;
  const Buffer* before = after == heap.begin() ? nullptr : &std::prev(after)->second.first;
  return before && holds(*before, address, bytes, use) ? before : nullptr;
}

std::byte* reach_global(Warp& warp, int lane, uint64_t address, uint64_t bytes, Use use) {
  const Buffer* buffer = warp.cluster->grid.found = find_buffer(warp, address, bytes, use);
  if (!buffer) {
    if (warp.is_new({HazardKind::kOutOfBounds, false, warp.op}))
      report_outside_buffers(warp, lane, address, bytes, use);
    return nullptr;
  }
  if (buffer->after_prior_grid >= (use == Use::kRead ? AfterPriorGrid::kReads : AfterPriorGrid::kAll) &&
      !warp.order.follows(lane, {warp.cluster->prior_grid, 1}))
    warp.report(HazardKind::kMissingWait, lane, address,
                "the grid before may still be using '{}'; griddepcontrol.wait must come first", buffer->name);
  return reinterpret_cast<std::byte*>(address);
}

std::byte* reach_private(Warp& warp, int lane, Pointer pointer, uint64_t bytes, Use use) {
  const bool local = pointer.space == Space::kLocal;
  const std::vector<std::byte>& memory = local ? warp.stacks[lane].data : warp.cluster->launch.parameters;
  if (fits(pointer.address, bytes, memory.size()) && (local || use == Use::kRead))
    return const_cast<std::byte*>(memory.data()) + pointer.address;
  warp.report(HazardKind::kOutOfBounds, lane, pointer.address, "a {} of {} B at offset {} of {} B of {}",
              verb(use), bytes, static_cast<int32_t>(pointer.address), memory.size(),
              local ? "local memory" : "read-only parameters");
  return nullptr;
}

// The array that an offset in shared memory is in, or is nearest to.
const SharedArray& nearest_array(const Grid& grid, int64_t offset) {
  return *std::ranges::min_element(grid.shared_arrays, {}, [&](const SharedArray& array) {
    return std::max({array.offset - offset, offset - array.offset - array.bytes, int64_t{0}});
  });
}

SharedPlace place_of(Cluster& cluster, Pointer pointer) {
  return {&cluster.blocks[pointer.address >> kRankShift],
          static_cast<uint32_t>(pointer.address % (1 << kRankShift) - kSharedStart)};
}

const Cause* touch_causes(Cause* causes, uint32_t bytes, Use use) {
  uint32_t any = 0;
  for (uint32_t at = 0; at < bytes; at += bytes % 4 == 0 ? 4 : 1) {
    uint32_t some = causes[at];
    if (bytes % 4 == 0) std::memcpy(&some, causes + at, 4);
    any |= some;
  }
  if (any != 0 && use == Use::kWrite) std::fill_n(causes, bytes, kDefined);
  return any != 0 && use == Use::kRead ? causes : nullptr;
}

struct Wording {
  std::string_view name;
  std::string_view wait;
};

Wording wording_of(Via via) {
  constexpr Wording kWordings[] = {
      {"access", "a barrier"},
      {"access", "a barrier"},
      {"access", "a barrier"},
      {"access", "a barrier"},
      {"cp.async", "cp.async.wait_group"},
      {"asynchronous store", "a wait on its mbarrier"},
      {"bulk copy", "a wait on its mbarrier"},
      {"bulk store", "cp.async.bulk.wait_group"},
      {"wgmma", "wgmma.wait_group"},
      {"tcgen05 operation", "tcgen05.commit, and a wait on its mbarrier,"},
      {"tcgen05.ld or tcgen05.st", "tcgen05.wait, and a barrier for other warps,"}};
  return kWordings[static_cast<int>(via)];
}

Finding finding_of(const Warp& warp, const Conflict& conflict, bool is_global) {
  using enum Conflict::Kind;
  const Access& earlier = conflict.earlier;
  const bool is_done = is_synchronous(earlier.via) || (is_global && earlier.cluster != warp.cluster->index);
  const HazardKind kind = conflict.kind < kUnacquired  ? HazardKind::kRace
                          : conflict.kind < kUnordered ? HazardKind::kMissingFence
                          : is_done                    ? HazardKind::kRace
                                                       : HazardKind::kMissingWait;
  // cuda::pipeline counts its users out by a relaxed atomic, and the last invalidates its mbarriers.
  const bool is_tidying = warp.op->name == "mbarrier.inval" && conflict.earlier_use == Use::kRead;
  return {kind, conflict.kind < kUnfenced || is_tidying, warp.op,
          &warp.cluster->grid.sites.op_at(earlier.site)};
}

std::string maker_of(const Cluster& cluster, const Access& access) {
  if (access.via <= Via::kCopy)
    return cluster.describe_thread(access.cluster, access.epoch.agent % cluster.threads);
  return fmt::format("a {} of {}block {}", wording_of(access.via).name,
                     cluster.size == 1 ? "" : "the cluster of ",
                     to_string(cluster.grid.block_id(access.cluster, 0)));
}

// "offset 16 of 'tile'"
std::string describe_place(const Grid& grid, uint64_t address, Memory memory) {
  if (memory == Memory::kTensor) return fmt::format("column {} of tensor memory", address % 512);
  if (memory == Memory::kGlobal)
    return fmt::format("offset {} of '{}'", address - reinterpret_cast<uint64_t>(grid.found->data),
                       grid.found->name);
  const SharedArray& array = nearest_array(grid, static_cast<int64_t>(address));
  return fmt::format("offset {} of {}", address - array.offset, array.name);
}

// A thread knows that a block has started once it has heard from any of its threads.
bool is_known_to_run(const Warp& warp, int lane, const Block& block) {
  const auto threads = static_cast<Agent>(block.warps.size() * kWarpSize);
  for (Agent thread = block.rank * threads; thread < (block.rank + 1) * threads; ++thread) {
    if (warp.order.follows(lane, {thread, kStarted})) return true;
  }
  return false;
}

void report_late_visit(const Block& block, const Visit& visit) {
  const Wording wording = wording_of(visit.access.via);
  const bool own = visit.warp->block == &block;
  const std::string_view wait = own ? wording.wait : "a wait for it, or a cluster barrier,";
  visit.warp->report(
      {own ? HazardKind::kMissingWait : HazardKind::kExitedBlock, false,
       &visit.warp->cluster->grid.sites.op_at(visit.access.site), nullptr, Site{visit.access.site}},
      visit.lane, visit.offset,
      "block {} may exit before this {} is done with its shared memory; it needs {} first",
      to_string(block.id), wording.name, wait);
}

}  // namespace

void report_conflict(const Warp& warp, int lane, Use use, const Conflict& conflict, Memory memory) {
  using enum Conflict::Kind;
  const bool is_global = memory == Memory::kGlobal;
  const Finding finding = finding_of(warp, conflict, is_global);
  if ((is_global && conflict.kind == kSameValue) || !warp.is_new(finding)) return;  // As where tiles overlap.
  const Cluster& cluster = *warp.cluster;
  const Access& earlier = conflict.earlier;
  const Wording wording = wording_of(earlier.via);
  const std::string_view other = verb(conflict.earlier_use);
  const std::string line = cluster.grid.sites.where(earlier.site);
  const std::string ours =
      fmt::format("{} at {}", verb(use), describe_place(cluster.grid, conflict.address, memory));
  const auto say = [&](fmt::string_view message, const auto&... args) {
    warp.record(finding, lane, conflict.address, message, fmt::make_format_args(args...));
  };
  switch (conflict.kind) {
    case kSameValue:
      return say("no barrier orders this {} and the {} at {}, though the value is the same", ours, other,
                 line);
    case kLockstep:
      return say("this {} follows the {} at {} only if its warp runs in step; put __syncwarp() between them",
                 ours, other, line);
    case kFirstGuess:
      return say("this {} races with the {} at {}: a plain read of what others compare and swap", ours, other,
                 line);
    case kSpareCopy:
      return say(
          "this {} races with the {} at {}, though only one of the threads that load the value stores it",
          ours, other, line);
    case kUnacquired:
      return say(
          "only a relaxed read orders this {} after the {} at {} by another block; make that read an "
          "acquire, "
          "or put a fence after it",
          ours, other, line);
    case kUnfencedReuse:
    case kUnfenced:
      return say("{} is in the async proxy, and no fence.proxy.async lies between it and the {} at {}",
                 warp.op->name, other, line);
    case kUnordered:
      break;
  }
  if (finding.kind == HazardKind::kRace)
    return say("{} orders this {} and the {} at {} by {}", is_global ? "nothing" : "no barrier", ours, other,
               line, maker_of(cluster, earlier));
  if (earlier.via == Via::kCopy && earlier.epoch.agent != warp.order.copy_now(lane).agent)
    return say(
        "the cp.async at {} may still {} here; {} must wait for it, and a barrier must follow, before this "
        "{}",
        line, other, maker_of(cluster, earlier), ours);
  say("the {} at {} may still {} here; {}{} must happen before this {}", wording.name, line, other,
      wording.wait, is_global && earlier.via == Via::kBulkStore ? ", without .read," : "", ours);
}

std::optional<SharedPlace> find_shared(Warp& warp, int lane, Pointer pointer, uint64_t bytes,
                                       uint32_t alignment) {
  if (!is_shared(pointer.space)) {
    warp.report(HazardKind::kOutOfBounds, lane, pointer.address,
                "{} needs shared memory, and this generic address is not in it", warp.op->name);
    return std::nullopt;
  }
  const uint64_t rank = pointer.address >> kRankShift;
  const bool remote = rank != warp.block->rank;
  const bool reachable = !remote || (pointer.space == Space::kCluster && rank < warp.cluster->size);
  Block& block = reachable ? warp.cluster->blocks[rank] : *warp.block;
  const uint64_t offset = pointer.address - (block.rank << kRankShift) - kSharedStart;
  const Grid& grid = warp.cluster->grid;
  const auto is_inside = [&](const SharedArray& array) {
    return fits(offset - array.offset, bytes, array.bytes);
  };
  if (!reachable || std::ranges::none_of(grid.shared_arrays, is_inside)) {
    const SharedArray& array = nearest_array(grid, static_cast<int64_t>(offset));
    warp.report(HazardKind::kOutOfBounds, lane, offset, "{} uses {} B at offset {} of {}, which has {} B",
                warp.op->name, bytes, static_cast<int64_t>(offset - array.offset), array.name, array.bytes);
    return std::nullopt;
  }
  if (!is_aligned(warp, lane, offset, alignment)) return std::nullopt;
  if (remote && !is_known_to_run(warp, lane, block))
    warp.report(HazardKind::kExitedBlock, lane, offset,
                "block {} may not have started; a cluster barrier must come first", to_string(block.id));
  return SharedPlace{&block, static_cast<uint32_t>(offset)};
}

const Cause* touch_shared(Warp& warp, int lane, SharedPlace place, uint32_t bytes, Use use,
                          const Access& access, const std::byte* value, Epoch excused) {
  Shadow& shadow = place.block->shadow;
  const Accessor by{access, warp.order, lane};
  const std::optional<Conflict> conflict =
      use == Use::kRead ? shadow.read(place.offset, bytes, by)
                        : shadow.write(place.offset, bytes, by, value ? place.data() : nullptr, value);
  if (conflict && (excused.time == 0 || conflict->earlier.epoch != excused))
    report_conflict(warp, lane, use, *conflict, Memory::kShared);
  const Cause* causes = touch_causes(place.causes(), bytes, use);
  if (causes && std::count(causes, causes + bytes, kNeverWritten) > 0)
    warp.warn(HazardKind::kUnwrittenRead, lane, place.offset,
              "{} reads shared memory that nothing has written", warp.op->name);
  return causes;
}

void consume_shared(Warp& warp, int lane, SharedPlace place, uint32_t bytes, const Access& access) {
  if (const Cause* causes = touch_shared(warp, lane, place, bytes, Use::kRead, access))
    report_undefined(warp, lane, *std::max_element(causes, causes + bytes));
}

void visit(Warp& warp, int lane, SharedPlace place, const Access& access, std::optional<Epoch> signal) {
  const Visit latest{access, &warp, lane, place.offset, signal};
  if (place.block->live_warps == 0) return report_late_visit(*place.block, latest);
  place.block->visits[access.epoch.agent] = latest;
}

void check_visits_are_over(const Block& block) {
  for (const auto& [agent, latest] : block.visits) {
    const Clock& known = block.exited.done;
    if (!known.covers(latest.access.epoch) && !(latest.signal && known.covers(*latest.signal)))
      report_late_visit(block, latest);
  }
}

std::byte* locate(Warp& warp, int lane, Pointer pointer, uint64_t bytes, uint32_t alignment, Use use) {
  if (is_shared(pointer.space)) {
    const std::optional<SharedPlace> place = find_shared(warp, lane, pointer, bytes, alignment);
    return place ? place->data() : nullptr;
  }
  if (!is_aligned(warp, lane, pointer.address, alignment)) return nullptr;
  return pointer.space == Space::kGlobal ? reach_global(warp, lane, pointer.address, bytes, use)
                                         : reach_private(warp, lane, pointer, bytes, use);
}

const Cause* touch(Warp& warp, int lane, Pointer pointer, uint64_t bytes, Use use, const Access& access,
                   const std::byte* value) {
  Grid& grid = warp.cluster->grid;
  if (is_shared(pointer.space)) {
    const SharedPlace place = place_of(*warp.cluster, pointer);
    if (place.block != warp.block) visit(warp, lane, place, access);
    return touch_shared(warp, lane, place, bytes, use, access, value);
  }
  if (pointer.space == Space::kLocal)
    return touch_causes(&warp.stacks[lane].causes[pointer.address], bytes, use);
  if (pointer.space == Space::kGlobal && grid.found_is_watched) {
    const Accessor by{access, warp.order, lane};
    const auto* before = value ? reinterpret_cast<const std::byte*>(pointer.address) : nullptr;
    const std::optional<Conflict> conflict =
        use == Use::kRead ? grid.shadow.read(pointer.address, bytes, by)
                          : grid.shadow.write(pointer.address, bytes, by, before, value);
    if (conflict) report_conflict(warp, lane, use, *conflict, Memory::kGlobal);
  }
  return nullptr;
}

const Cause* read_memory(Warp& warp, int lane, Pointer pointer, std::span<std::byte> into, uint32_t alignment,
                         const Access& access) {
  const std::byte* from = locate(warp, lane, pointer, into.size(), alignment, Use::kRead);
  if (!from) return nullptr;
  std::memcpy(into.data(), from, into.size());
  return touch(warp, lane, pointer, into.size(), Use::kRead, access);
}

Cause* write_memory(Warp& warp, int lane, Pointer pointer, std::span<const std::byte> value,
                    uint32_t alignment, const Access& access) {
  std::byte* to = locate(warp, lane, pointer, value.size(), alignment, Use::kWrite);
  if (!to) return nullptr;
  touch(warp, lane, pointer, value.size(), Use::kWrite, access, value.data());
  std::memcpy(to, value.data(), value.size());
  if (pointer.space == Space::kLocal) return &warp.stacks[lane].causes[pointer.address];
  return is_shared(pointer.space) ? place_of(*warp.cluster, pointer).causes() : nullptr;
}

}  // namespace tw::sim
