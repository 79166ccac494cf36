// Loads, stores and the instructions that form their addresses.

#include <algorithm>
#include <cstring>

#include "sim/lanewise.h"
#include "sim/traffic.h"

namespace tw::sim {
namespace {

struct Shape {
  Type type;
  uint32_t count = 1;

  uint32_t bytes() const { return type.bytes() * count; }
};

Shape shape_of(Decoder& d) {
  d.ignore({"weak", "volatile", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal",
            "L1::evict_first", "L1::evict_last", "L1::evict_unchanged", "L1::no_allocate", "L2::64B",
            "L2::128B", "L2::256B"});
  const Shape shape{d.type(), 1U << (1 + d.take_one_of({"v2", "v4"}))};
  d.require(shape.type.count == 1 && shape.bytes() >= 1 && shape.bytes() <= 16);
  return shape;
}

Action load(Decoder& d) {
  const Shape shape = shape_of(d);
  const Rows values = d.outs(shape.count);
  const Address address = d.address(d.space());
  if (d.take("L2::cache_hint")) d.in();
  return [=](Warp& warp, Mask lanes) {
    Traffic traffic;
    const uint32_t bytes = shape.bytes();
    for (const int lane : Lanes(lanes)) {
      const Pointer pointer = pointer_at(warp, lane, address);
      traffic.add(lane, pointer);
      std::array<std::byte, 24> loaded{};  // Room to read 8 bytes at any element.
      if (const std::byte* from = reach(warp, lane, pointer, bytes, bytes, Use::kRead))
        std::memcpy(loaded.data(), from, bytes);
      for (uint32_t i = 0; i < shape.count; ++i) {
        uint64_t bits = 0;
        std::memcpy(&bits, &loaded[i * shape.type.bytes()], sizeof bits);
        warp[values[i]][lane] = shape.type.extend(bits);
      }
    }
    traffic.count(warp, bytes);
  };
}

Action store(Decoder& d) {
  const Shape shape = shape_of(d);
  const Address address = d.address(d.space());
  const Rows values = d.ins(shape.count, shape.type);
  if (d.take("L2::cache_hint")) d.in();
  if (is_shared(address.space) || address.space == Space::kGeneric)
    d.code.narrowest_shared_store = std::min(d.code.narrowest_shared_store, shape.bytes());
  return [=](Warp& warp, Mask lanes) {
    Traffic traffic;
    const uint32_t bytes = shape.bytes();
    for (const int lane : Lanes(lanes)) {
      const Pointer pointer = pointer_at(warp, lane, address);
      traffic.add(lane, pointer);
      std::byte* to = reach(warp, lane, pointer, bytes, bytes, Use::kWrite);
      for (uint32_t i = 0; to && i < shape.count; ++i)
        std::memcpy(to + i * shape.type.bytes(), &warp[values[i]][lane], shape.type.bytes());
    }
    traffic.count(warp, bytes);
  };
}

// atom.add and red.add in global memory, as split-K kernels use them.
Action add_atomically(Decoder& d) {
  d.ignore({"relaxed", "cta", "cluster", "gpu", "sys", "noftz"});
  d.choose({"add"});
  d.choose({"global"});
  const Type type = d.type();
  d.require(type.bytes() >= 2);
  const Row old = d.opcode() == "atom" ? d.out() : kNoRow;
  const Address address = d.address(Space::kGlobal);
  const Row addend = d.in(type);
  const auto add = [type](uint64_t a, uint64_t b) {
    if (!type.is_float()) return a + b;
    uint64_t sum = 0;
    for (int at = 0; at < type.count * type.bits; at += type.bits)
      sum |= float_bits(value_of(a >> at, type) + value_of(b >> at, type), type) << at;
    return sum;
  };
  return [=](Warp& warp, Mask lanes) {
    Traffic traffic;
    for (const int lane : Lanes(lanes)) {
      const Pointer pointer = pointer_at(warp, lane, address);
      traffic.add(lane, pointer);
      std::byte* place = reach(warp, lane, pointer, type.bytes(), type.bytes(), Use::kWrite);
      if (!place) continue;
      uint64_t before = 0;
      std::memcpy(&before, place, type.bytes());
      const uint64_t after = add(before, warp[addend][lane]);
      std::memcpy(place, &after, type.bytes());
      if (old != kNoRow) warp[old][lane] = before;
    }
    traffic.count(warp, type.bytes());
  };
}

Action convert_address(Decoder& d) {
  const bool from_generic = d.take("to");
  const uint64_t window = window_of(d.space());
  d.choose({"u64"});
  return compute(
      d, [=](uint64_t address) { return from_generic ? address - window : address + window; }, kU32);
}

Action map_to_block(Decoder& d) {
  d.take("shared::cluster");
  d.choose({"u32", "u64"});
  constexpr uint64_t kRankBits = uint64_t{0xff} << kRankShift;
  const auto map = [](uint64_t address, uint64_t rank) {
    return (address & ~kRankBits) | uint64_t{std::min<uint32_t>(rank, 0xff)} << kRankShift;
  };
  return compute(d, map, kU32, kU32);
}

Action prefetch(Decoder& d) {
  d.ignore({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  d.address(d.space());
  return no_effect;
}

}  // namespace

Forms access_forms() {
  static constexpr Form kForms[] = {{"ld", load},
                                    {"st", store},
                                    {"atom", add_atomically},
                                    {"red", add_atomically},
                                    {"cvta", convert_address},
                                    {"mapa", map_to_block},
                                    {"prefetch", prefetch}};
  return kForms;
}

}  // namespace tw::sim
