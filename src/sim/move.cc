// Moves, selections and conversions.

#include <algorithm>
#include <cmath>

#include "sim/lanewise.h"

namespace tw::sim {
namespace {

using U = uint64_t;

// The type of each part of a vector operand.
Type part_of(Decoder& d, Type whole) {
  const size_t parts = d.peek().elements.size();
  d.require((parts == 1 || parts == 2 || parts == 4) && whole.bits >= 8 * parts);
  return {Type::Kind::kBits, static_cast<uint8_t>(whole.bits / parts)};
}

Action unpack(Decoder& d, Type whole) {
  const Type part = part_of(d, whole);
  const Rows parts = d.outs(whole.bits / part.bits);
  const Row source = d.in(whole);
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const U bits = warp[source][lane];
      for (size_t i = 0; i < parts.size(); ++i) warp[parts[i]][lane] = bits >> i * part.bits;
    }
  };
}

Action pack(Decoder& d, Type whole, Row result) {
  const Type part = part_of(d, whole);
  const Rows parts = d.ins(whole.bits / part.bits, part);
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      U bits = 0;
      for (size_t i = 0; i < parts.size(); ++i) bits |= part.extend(warp[parts[i]][lane]) << i * part.bits;
      warp[result][lane] = bits;
    }
  };
}

Action move(Decoder& d) {
  const Type type = d.type();
  if (d.peek().kind == ptx::Operand::Kind::kVector) return unpack(d, type);
  const Row result = d.out();
  if (d.peek().kind == ptx::Operand::Kind::kVector) return pack(d, type, result);
  return lanewise([](U a) { return a; }, result, d.in(type));
}

Action select(Decoder& d) {
  const Type type = d.type();
  return compute(d, [](U a, U b, U first) { return first & 1 ? a : b; }, type, type, kPred);
}

// A long double holds every 64-bit integer, on the hosts that CUDA runs on.
long double exact_integer(U bits, Type type) {
  if (type.is_signed()) return static_cast<int64_t>(type.extend(bits));
  return type.extend(bits);
}

U saturated(long double value, Type type) {
  const U highest = type.mask() >> type.is_signed();
  if (std::isnan(value)) return 0;
  if (value >= static_cast<long double>(highest)) return highest;
  if (value >= 0) return static_cast<U>(value);
  if (!type.is_signed()) return 0;
  return value < -static_cast<long double>(highest) ? ~highest : static_cast<U>(static_cast<int64_t>(value));
}

// An integer as a double, with the last bit set if it is inexact, so that a second rounding cannot err.
double rounded_to_odd(U bits, Type type) {
  const bool negative = type.is_signed() && static_cast<int64_t>(type.extend(bits)) < 0;
  U magnitude = negative ? -type.extend(bits) : type.extend(bits);
  if (const int extra = static_cast<int>(std::bit_width(magnitude)) - 53; extra > 0)
    magnitude = (magnitude >> extra | U{magnitude << (64 - extra) != 0}) << extra;
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

struct Conversion {
  Type to;
  Type from;
  Rounding rounding = Rounding::kNearestEven;
  bool to_whole_number = false;
  bool flush = false;
  bool saturate = false;
  bool finite = false;
  bool relu = false;

  // One element, where either type is a float.
  U operator()(U bits) const {
    if (flush && from == kF32) bits = flush_subnormal(bits, from);
    double value = from.is_float() || to == kF64 ? value_of(bits, from) : rounded_to_odd(bits, from);
    if (to_whole_number) value = round_to_integer(value, rounding);
    if (!to.is_float()) return saturated(value, to);
    if (saturate) value = value > 0 ? std::min(value, 1.0) : 0;
    if (relu && value <= 0) value = 0;
    const U result = float_bits(value, to, rounding, finite);
    return flush && to == kF32 ? flush_subnormal(result, to) : result;
  }
};

Action convert(Decoder& d) {
  const int rounding = d.take_one_of({"rn", "rz", "rm", "rp", "rna", "rni", "rzi", "rmi", "rpi"});
  const Conversion c{d.type(),
                     d.type(),
                     static_cast<Rounding>(std::max(rounding, 0) % 5),
                     rounding >= 5,
                     d.take("ftz"),
                     d.take("sat"),
                     d.take("satfinite"),
                     d.take("relu")};
  if (!c.to.is_float() && !c.from.is_float()) {
    if (c.saturate) return compute(d, [c](U a) { return saturated(exact_integer(a, c.from), c.to); }, c.from);
    return compute(d, [to = c.to, from = c.from](U a) { return to.extend(from.extend(a)); }, c.from);
  }
  d.require(c.from.count <= c.to.count && (c.from.is_float() || c.to != kF64 || rounding <= 0));
  if (c.to.count == 1) return compute(d, c, c.from);
  if (c.from.count == 2)
    return compute(d, [c](U a) { return c(a >> c.from.bits) << c.to.bits | c(a); }, c.from);
  return compute(d, [c](U high, U low) { return c(high) << c.to.bits | c(low); }, c.from, c.from);
}

// A cache policy is opaque, and changes no result.
Action create_policy(Decoder& d) {
  d.choose({"L2::evict_first", "L2::evict_normal", "L2::evict_last", "L2::evict_unchanged"});
  d.take_one_of({"L2::evict_first", "L2::evict_unchanged"});
  d.choose({"b64"});
  return compute(d, [](U fraction) { return fraction; }, kF32);
}

}  // namespace

Forms move_forms() {
  static constexpr Form kForms[] = {
      {"mov", move}, {"selp", select}, {"cvt", convert}, {"createpolicy.fractional", create_policy}};
  return kForms;
}

}  // namespace tw::sim
