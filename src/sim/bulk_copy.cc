// cp.async.bulk: the tensor memory accelerator's copies between global and shared memory.

#include <algorithm>
#include <cstring>

#include "sim/mbarrier.h"
#include "sim/tensor_map.h"
#include "support/math.h"

namespace tw::sim {
namespace {

// A box of a tensor, as rows that lie one after another in shared memory. A plain copy is a box of one row.
struct Box {
  TensorMap map;
  std::array<int64_t, 5> origin{};
  uint32_t shared_alignment = 128;
  std::vector<int64_t> chosen_rows;  // Of a gather or a scatter.

  uint64_t row_bytes() const { return uint64_t{map.box[0]} * element_bytes(map.type); }

  uint64_t bytes() const {
    uint64_t bytes = row_bytes();
    for (uint32_t i = 1; i < map.rank; ++i) bytes *= map.box[i];
    return bytes;
  }

  // The part of a row that is inside the tensor: its bytes from `begin` to `end`, the first at `address`.
  struct Span {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint64_t address = 0;
  };

  Span inside(uint32_t row) const {
    const int64_t first = std::max<int64_t>(origin[0], 0);
    const int64_t last = std::min(origin[0] + map.box[0], static_cast<int64_t>(map.dims[0]));
    if (first >= last) return {};
    const uint32_t size = element_bytes(map.type);
    uint64_t address = reinterpret_cast<uint64_t>(map.base) + first * size;
    for (uint32_t i = 1; i < map.rank; row /= map.box[i++]) {
      const auto index =
          static_cast<uint64_t>(chosen_rows.empty() ? origin[i] + row % map.box[i] : chosen_rows[row]);
      if (index >= map.dims[i]) return {};
      address += index * map.strides[i - 1];
    }
    return {static_cast<uint32_t>(first - origin[0]) * size, static_cast<uint32_t>(last - origin[0]) * size,
            address};
  }

  // Nothing if the swizzle moves the chunk past the end of shared memory.
  std::optional<SharedPlace> chunk(Warp& warp, int lane, SharedPlace start, uint32_t at) const {
    const uint32_t address =
        swizzled(kSharedStart + start.offset + at, map.swizzle_bytes, map.has_wide_atoms);
    return find_shared(warp, lane, {Space::kCluster, start.block->rank << kRankShift | address}, kChunk,
                       kChunk);
  }
};

// The operands that name the global side.
struct Source {
  Address address;  // Of the tensor map, or of the data.
  Rows coordinates;
  Row bytes = kNoRow;
  Rows rows;  // Of a gather or a scatter.

  std::optional<Box> box(Warp& warp, int lane) const {
    return coordinates.empty() ? plain_box(warp, lane) : tensor_box(warp, lane);
  }

  std::optional<Box> plain_box(Warp& warp, int lane) const {
    const uint32_t size = warp.u32(bytes, lane);
    const uint64_t base = pointer_at(warp, lane, address).address;
    if (size != 0 && size % kChunk == 0)
      return Box{
          .map = {.rank = 1, .base = reinterpret_cast<const void*>(base), .dims = {size}, .box = {size}},
          .shared_alignment = kChunk};
    warp.report(HazardKind::kMisaligned, lane, base,
                "a bulk copy moves a positive multiple of 16 B, not {} B", size);
    return std::nullopt;
  }

  std::optional<Box> tensor_box(Warp& warp, int lane) const {
    const Pointer pointer = pointer_at(warp, lane, address);
    EncodedTensorMap encoded;
    if (!locate(warp, lane, pointer, encoded.size(), 64, Use::kRead)) return std::nullopt;
    read_memory(warp, lane, pointer, encoded, 64, by_thread(warp, lane));
    Box box{unpack_tensor_map(encoded)};
    if (const std::string fault = fault_of(box.map); !fault.empty() || box.map.rank != coordinates.size()) {
      warp.report(HazardKind::kIllegalUse, lane, pointer.address, "this is not a tensor map of rank {}{}",
                  coordinates.size(), box.map.rank == coordinates.size() ? ": " + fault : "");
      return std::nullopt;
    }
    for (size_t i = 0; i < coordinates.size(); ++i)
      box.origin[i] = static_cast<int32_t>(warp.u32(coordinates[i], lane));
    if (box.map.type == TensorType::kU4) {
      box.map.type = TensorType::kU8;
      box.map.dims[0] /= 2;
      box.map.box[0] /= 2;
      box.origin[0] /= 2;
    }
    for (const Row row : rows) box.chosen_rows.push_back(static_cast<int32_t>(warp.u32(row, lane)));
    if (!rows.empty() && std::exchange(box.map.box[1], rows.size()) != 1)
      warp.report(HazardKind::kIllegalUse, lane, pointer.address,
                  "a gather or a scatter needs a box of one row");
    if (box.origin[0] * element_bytes(box.map.type) % kChunk == 0) return box;
    warp.report(HazardKind::kMisaligned, lane, reinterpret_cast<uint64_t>(box.map.base),
                "a box must start at a multiple of 16 B along its rows, not at element {}", box.origin[0]);
    return std::nullopt;
  }
};

void round_to_tf32(std::span<std::byte> data) {
  for (size_t at = 0; at < data.size(); at += 4) {
    uint32_t bits = 0;
    std::memcpy(&bits, &data[at], 4);
    bits = static_cast<uint32_t>(float_bits(as_f32(bits), kTf32));
    std::memcpy(&data[at], &bits, 4);
  }
}

std::vector<std::byte> read_box(Warp& warp, int lane, const Box& box, const Access& access) {
  std::vector<std::byte> data(box.bytes(), box.map.fills_with_nan ? std::byte{0xff} : std::byte{0});
  for (uint32_t row = 0; row * box.row_bytes() < data.size(); ++row) {
    const auto [begin, end, address] = box.inside(row);
    if (begin == end) continue;
    read_memory(warp, lane, {Space::kGlobal, address}, {&data[row * box.row_bytes() + begin], end - begin},
                kChunk, access);
  }
  if (box.map.type == TensorType::kTF32 || box.map.type == TensorType::kTF32Ftz) round_to_tf32(data);
  return data;
}

void load_into(Warp& warp, int lane, const Box& box, Pointer target, Pointer signal, uint64_t group) {
  const std::optional<SharedPlace> start = find_shared(warp, lane, target, box.bytes(), box.shared_alignment);
  Mbarrier* barrier = mbarrier_for_copy(warp, lane, signal);
  if (!start || !barrier) return;
  if ((target.address >> kRankShift) / group != (signal.address >> kRankShift) / group)
    return warp.report(HazardKind::kIllegalUse, lane, start->offset,
                       "a copy's mbarrier must be in the block that it writes to");
  const Access access = access_at(warp, end_of_phase(*barrier), Via::kBulkLoad);
  const std::vector<std::byte> data = read_box(warp, lane, box, access);
  for (uint32_t at = 0; at < data.size(); at += kChunk) {
    const std::optional<SharedPlace> place = box.chunk(warp, lane, *start, at);
    if (!place) continue;
    touch_shared(warp, lane, *place, kChunk, Use::kWrite, access);
    std::copy_n(&data[at], kChunk, place->data());
  }
  visit(warp, lane, *start, access);
  complete_bytes(warp, lane, *barrier, std::ssize(data));
}

// As a tensor map's elements are reduced.
Type type_of(TensorType type) {
  constexpr std::string_view kNames[] = {"u8",  "u16", "u32",  "s32", "u64", "s64", "f16",
                                         "f32", "f64", "bf16", "f32", "f32", "f32"};
  return *type_named(kNames[static_cast<int>(type)]);
}

void store_from(Warp& warp, int lane, const Box& box, Pointer source, const Update& update) {
  const std::optional<SharedPlace> start = find_shared(warp, lane, source, box.bytes(), box.shared_alignment);
  if (!start) return;
  if (const int64_t lowest = std::ranges::min(box.origin); lowest < 0)
    return warp.report(HazardKind::kIllegalUse, lane, start->offset,
                       "a stored box cannot start at the negative coordinate {}", lowest);
  if (!warp.bulk_agents[lane]) {
    warp.bulk_agents[lane] = warp.cluster->new_agent(warp, lane);
    warp.cluster->new_agent(warp, lane);
  }
  const Access access =
      access_at(warp, {*warp.bulk_agents[lane], warp.order.now(lane).time}, Via::kBulkStore);
  Access write = access;
  ++write.epoch.agent;
  std::vector<std::byte> data(box.row_bytes());
  for (uint32_t row = 0; row * box.row_bytes() < box.bytes(); ++row) {
    Box::Span span = box.inside(row);
    span.end = round_up(span.end, kChunk);  // As an H200 does, past the row's end too.
    for (uint32_t at = 0; at < span.end; at += kChunk) {
      const std::optional<SharedPlace> place = box.chunk(warp, lane, *start, row * box.row_bytes() + at);
      if (!place) continue;
      consume_shared(warp, lane, *place, kChunk, access);
      std::copy_n(place->data(), kChunk, &data[at]);
    }
    if (span.end != 0)
      update.write(warp, lane, {Space::kGlobal, span.address}, {data.data(), span.end}, kChunk, write);
  }
  visit(warp, lane, *start, access);
}

// 0 for a plain copy.
size_t rank_of(Decoder& d) {
  if (!d.take("tensor")) return 0;
  d.take("tile");
  return 1 + d.choose({"1d", "2d", "3d", "4d", "5d"});
}

Source source_of(Decoder& d, size_t rank) {
  if (rank == 0) return {d.address(Space::kGlobal)};
  const bool chooses_rows = rank == 2 && d.take_one_of({"tile::gather4", "tile::scatter4"}) >= 0;
  const auto [address, all] = d.tensor_address(chooses_rows ? 5 : rank);
  if (!chooses_rows) return {address, all};
  return {.address = address, .coordinates = {all[0], all[1]}, .rows = {all.begin() + 1, all.end()}};
}

Action bulk_load(Decoder& d, size_t rank, Space space) {
  d.choose({"mbarrier::complete_tx::bytes"});
  const Address target = d.address(space);
  Source source = source_of(d, rank);
  if (rank == 0) source.bytes = d.in();
  const Address signal = d.address(space);
  const Row blocks = d.take("multicast::cluster") ? d.in() : kNoRow;
  const uint64_t group =
      d.take_one_of({"cta_group::1", "cta_group::2"}) == 1 ? 2 : 1;  // Of blocks that may share an mbarrier.
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const std::optional<Box> box = source.box(warp, lane);
      if (!box) continue;
      const Pointer to = pointer_at(warp, lane, target);
      const Pointer barrier = pointer_at(warp, lane, signal);
      if (blocks == kNoRow) {
        load_into(warp, lane, *box, to, barrier, group);
        continue;
      }
      for (const uint64_t block : Lanes(warp.u32(blocks, lane) & 0xffff)) {
        const uint64_t signalled = block / group * group + (barrier.address >> kRankShift) % group;
        load_into(warp, lane, *box, in_block(to, block), in_block(barrier, signalled), group);
      }
    }
  };
}

Update update_of(Decoder& d) {
  if (d.op.name != "cp.reduce.async.bulk") return {};
  const Type type = d.type();
  d.require(type.bytes() > 0);
  return {type, reduction_of(d, type)};
}

Action bulk_store(Decoder& d, size_t rank) {
  d.choose({"bulk_group"});
  const Update plain = rank == 0 ? update_of(d) : Update{};
  const int operation = rank != 0 && d.op.name == "cp.reduce.async.bulk" ? operation_of(d) : -1;
  Source target = source_of(d, rank);
  const Address source = d.address(Space::kShared);
  if (rank == 0) target.bytes = d.in();
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const std::optional<Box> box = target.box(warp, lane);
      if (!box) continue;
      const Type type = type_of(box->map.type);
      store_from(warp, lane, *box, pointer_at(warp, lane, source),
                 operation < 0 ? plain : Update{type, reduction_of(operation, type)});
    }
  };
}

Action copy_between_blocks(Decoder& d) {
  d.choose({"mbarrier::complete_tx::bytes"});
  const Update update = update_of(d);
  const Address target = d.address(Space::kCluster);
  const Address source = d.address(Space::kShared);
  const Row size = d.in();
  return [=, signal = d.address(Space::kCluster)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const uint32_t bytes = warp.u32(size, lane);
      if (bytes == 0 || bytes % kChunk != 0)
        return warp.report(HazardKind::kMisaligned, lane, 0,
                           "a bulk copy moves a positive multiple of 16 B, not {} B", bytes);
      const std::optional<SharedPlace> from =
          find_shared(warp, lane, pointer_at(warp, lane, source), bytes, kChunk);
      const Pointer barrier = pointer_at(warp, lane, signal);
      const Mbarrier* found = mbarrier_for_copy(warp, lane, barrier);
      if (!from || !found) continue;
      const Access access = access_at(warp, end_of_phase(*found), Via::kBulkLoad);
      consume_shared(warp, lane, *from, bytes, access);
      visit(warp, lane, *from, access);
      deliver(warp, lane, std::vector(from->data(), from->data() + bytes), pointer_at(warp, lane, target),
              barrier, Via::kBulkLoad, update);
    }
  };
}

Action start_bulk_copy(Decoder& d) {
  const size_t rank = rank_of(d);
  const Space to = d.space();
  const Space from = d.space();
  if (rank == 0 && to == Space::kCluster && from == Space::kShared) return copy_between_blocks(d);
  d.require((is_shared(to) && from == Space::kGlobal) || (to == Space::kGlobal && from == Space::kShared));
  Action action = from == Space::kGlobal ? bulk_load(d, rank, to) : bulk_store(d, rank);
  if (d.take("L2::cache_hint")) d.in();
  return action;
}

Action bulk_prefetch(Decoder& d) {
  const size_t rank = rank_of(d);
  d.choose({"L2"});
  d.choose({"global"});
  Source source = source_of(d, rank);
  if (rank == 0) source.bytes = d.in();
  if (d.take("L2::cache_hint")) d.in();
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) source.box(warp, lane);  // Only for its checks.
  };
}

Action commit_stores(Decoder& /*d*/) {
  return [](Warp& warp, Mask lanes) {
    const Time last = warp.order.tick();
    for (const int lane : Lanes(lanes)) {
      warp.bulk_groups[lane].commit(last);
      warp.bulk_write_groups[lane].commit(last);
    }
  };
}

Action wait_for_stores(Decoder& d) {
  const bool only_reads = d.take("read");
  return [=, pending = d.constant(0, Groups::kMaxPending)](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const Time read = warp.bulk_groups[lane].wait(pending);
      const Time written = only_reads ? 0 : warp.bulk_write_groups[lane].wait(pending);
      if (!warp.bulk_agents[lane]) continue;
      warp.order.learn(bit(lane), {*warp.bulk_agents[lane], read});
      if (!only_reads) warp.order.learn(bit(lane), {*warp.bulk_agents[lane] + 1, written});
    }
  };
}

}  // namespace

Forms bulk_copy_forms() {
  static constexpr Form kForms[] = {{"cp.async.bulk", start_bulk_copy},
                                    {"cp.reduce.async.bulk", start_bulk_copy},
                                    {"cp.async.bulk.prefetch", bulk_prefetch},
                                    {"cp.async.bulk.commit_group", commit_stores},
                                    {"cp.async.bulk.wait_group", wait_for_stores}};
  return kForms;
}

}  // namespace tw::sim
