// Exchanges between the lanes of a warp. They bring lanes together, but the ISA gives them no order on
// memory.

#include "sim/decoder.h"
#include "sim/machine.h"

namespace tw::sim {
namespace {

Action shuffle(Decoder& d) {
  enum Mode : uint8_t { kUp, kDown, kButterfly, kIndex };
  const int mode = d.choose({"up", "down", "bfly", "idx"});
  d.choose({"b32"});
  const std::array<Row, 2> results = d.out_pair();
  const Row value = d.in();
  const Row selector = d.in();
  const Row bounds = d.in();
  d.together(d.in());
  return [=](Warp& warp, Mask lanes) {
    const PerLane<uint64_t> values = warp[value];
    for (const int lane : Lanes(lanes)) {
      const auto b = static_cast<int>(warp.u32(selector, lane) & 31);
      const auto segment = static_cast<int>(warp.u32(bounds, lane) >> 8 & 31);
      const int limit = (lane & segment) | (static_cast<int>(warp.u32(bounds, lane) & 31) & ~segment);
      const int source = mode == kUp          ? lane - b
                         : mode == kDown      ? lane + b
                         : mode == kButterfly ? lane ^ b
                                              : (lane & segment) | (b & ~segment);
      const bool in_range = mode == kUp ? source >= limit : source <= limit;
      warp[results[0]][lane] = values[in_range ? source : lane];
      warp[results[1]][lane] = in_range;
    }
  };
}

Action vote(Decoder& d) {
  enum Mode : uint8_t { kAll, kAny, kUniform, kBallot };
  const int mode = d.choose({"all", "any", "uni", "ballot"});
  d.choose({mode == kBallot ? "b32" : "pred"});
  const Row result = d.out();
  const std::pair<Row, bool> predicate = d.in_predicate();
  d.together(d.in());
  return [=](Warp& warp, Mask lanes) {
    Mask yes = 0;
    for (const int lane : Lanes(lanes))
      yes |= (warp[predicate.first][lane] & 1) != predicate.second ? bit(lane) : 0;
    const Mask outcomes[] = {yes == lanes, yes != 0, yes == lanes || yes == 0, yes};
    for (const int lane : Lanes(lanes)) warp[result][lane] = outcomes[mode];
  };
}

Action elect(Decoder& d) {
  const std::array<Row, 2> results = d.out_pair();
  d.together(d.in());
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      warp[results[0]][lane] = first_lane(lanes);
      warp[results[1]][lane] = lane == first_lane(lanes);
    }
  };
}

Action active_mask(Decoder& d) {
  d.choose({"b32"});
  return [result = d.out()](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) warp[result][lane] = lanes;
  };
}

Action set_max_registers(Decoder& d) {
  d.choose({"inc", "dec"});
  d.ignore({"sync", "aligned", "u32"});
  d.require(d.constant(24, 256) % 8 == 0);
  d.together();
  return no_effect;
}

Action sleep(Decoder& d) {
  d.choose({"u32"});
  d.in();
  return no_effect;
}

}  // namespace

Forms warp_forms() {
  static constexpr Form kForms[] = {{"shfl.sync", shuffle},
                                    {"vote.sync", vote},
                                    {"elect.sync", elect},
                                    {"activemask", active_mask},
                                    {"setmaxnreg", set_max_registers},
                                    {"nanosleep", sleep}};
  return kForms;
}

}  // namespace tw::sim
