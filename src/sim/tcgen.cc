// Blackwell's products, which one thread issues for a block or a pair of blocks, and its copies into tensor
// memory. A warp's are taken to complete in order.

#include <cstring>

#include "sim/mbarrier.h"
#include "sim/tensor_core.h"
#include "sim/tensor_map.h"
#include "sim/tensor_memory.h"
#include "sim/undefined.h"

namespace tw::sim {
namespace {

enum Kind : uint8_t {
  kHalves,
  kTf32s,
  kNarrow,
  kIntegers,
  kScaledNarrow,
  kScaledFours,
  kScaledFoursAnyScale
};

SharedMatrix matrix_at(uint64_t descriptor, uint32_t rank, bool transposed = false) {
  constexpr uint32_t kSwizzles[] = {0, 128, 128, 0, 64, 0, 32, 0};
  return {descriptor, kSwizzles[descriptor >> 61], descriptor >> 61 == 1, transposed, rank};
}

// The blocks that an instruction works on. None, with a hazard reported, if a pair lacks one.
std::span<Block> group_of(Warp& warp, int lane, uint32_t blocks) {
  const uint32_t first = warp.block->rank / blocks * blocks;
  if (first + blocks <= warp.cluster->size) return std::span(warp.cluster->blocks).subspan(first, blocks);
  warp.stop(HazardKind::kIllegalUse, lane, "cta_group::2 needs a cluster with an even number of blocks");
  return {};
}

// A product's instruction descriptor.
struct Shape {
  int kind = 0;
  uint32_t blocks = 1;
  uint32_t bits = 0;

  int field(int at, int width) const { return static_cast<int>(bits >> at & ((1 << width) - 1)); }
  bool is_scaled() const { return kind >= kScaledNarrow; }
  int rows() const { return field(24, 5) * 16 / static_cast<int>(blocks); }  // Of one block.
  int columns() const { return field(17, 6) * 8; }
  int depth() const { return kind == kTf32s ? 8 : kind == kHalves ? 16 : kind >= kScaledFours ? 64 : 32; }
  Type sum() const { return is_scaled() || field(4, 2) == 1 ? kF32 : field(4, 2) == 0 ? kF16 : kS32; }

  // Of A, or with 1 of B.
  std::optional<Type> type(int operand) const {
    static const std::vector<std::string_view> kNames[] = {{"f16", "bf16"},
                                                           {"", "", "tf32"},
                                                           {"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"},
                                                           {"u8", "s8"},
                                                           {"", "e2m1"}};
    const auto& names = kNames[kind == kScaledNarrow ? kNarrow : std::min(kind, 4)];
    const size_t format = field(7 + 3 * operand, 3);
    return format < names.size() ? type_named(names[format]) : std::nullopt;
  }

  bool is_known() const {
    return type(0) && type(1) && (sum() == kS32) == (kind == kIntegers) && field(2, 1) == 0 &&
           field(31, 1) == 0 && (rows() == 128 || (rows() == 64 && !is_scaled())) && columns() > 0 &&
           columns() <= Factor::kMaxRows && columns() % (8 * blocks) == 0;
  }

  // Where a sum lies. Half as many rows take half of each warp's lanes, or in a pair are folded in two.
  uint32_t place(int row, int column) const {
    if (rows() == 128) return tensor_lanes(row) + column;
    if (blocks == 1) return tensor_lanes(row / 16 * 32 + row % 16) + column;
    return tensor_lanes(row + column / run() * 64) + column % run();
  }
  int run() const {
    return rows() == 64 && blocks == 2 ? columns() / 2 : columns();
  }  // Of sums side by side.
};

struct Product {
  Shape form;
  int scales = 0;  // For each row, in one instruction.
  bool a_in_tensor_memory = false;
  Address sums;
  Address a;  // Or its descriptor.
  Row b = kNoRow;
  Row descriptor = kNoRow;
  std::array<Address, 2> scale_addresses{};
  Rows disabled_lanes;
  Row adds = kNoRow;
  double addend_scale = 1;

  void operator()(Warp& warp, Mask lanes) const;
};

// One thread's execution of a Product.
struct Issue {
  const Product& product;
  Warp& warp;
  int lane;
  Shape shape{product.form.kind, product.form.blocks, warp.u32(product.descriptor, lane)};
  Access access = tensor_access(warp, lane, TensorWork::kProducts);

  void load_a(Block& block, Factor& a) const {
    const Type type = *shape.type(0);
    if (!product.a_in_tensor_memory)
      return matrix_at(warp[product.a.base][lane], block.rank, shape.field(15, 1))
          .load(warp, bit(lane), access, type, 0, a.rows, a);
    const int per_word = a.depth / 8;
    const int padding = per_word == 4 && type.bits == 4 ? 2 : 0;  // Below an e2m1 in its byte.
    for (int row = 0; row < a.rows; ++row) {
      const TensorWords at =
          touch_tensor(warp, lane, block, tensor_address(warp, lane, product.a) + shape.place(row, 0), 8,
                       Use::kRead, access);
      for (int k = 0; k < a.depth; ++k) {
        a.at(row, k) =
            at ? value_of(at.words[k / per_word] >> (k % per_word * 32 / per_word + padding), type) : 0;
        if (at && at.causes[k / per_word] != kDefined) a.spoil(row, blame(warp, at.causes[k / per_word]));
      }
    }
  }

  // A word holds a row's scales, and each 32 rows have a column.
  void scale(Block& block, int operand, Factor& factor) const {
    const Type type = *type_named(shape.field(23, 1) ? "ue8m0" : "e4m3");
    const int first = shape.field(operand == 0 ? 29 : 4, 2);
    for (int row = 0; row < factor.rows; ++row) {
      const uint32_t address = tensor_address(warp, lane, product.scale_addresses[operand]) +
                               tensor_lanes(operand == 0 ? row : row % 32) + row / 32;
      const TensorWords at = touch_tensor(warp, lane, block, address, 1, Use::kRead, access);
      if (at && *at.causes != kDefined) factor.spoil(row, blame(warp, *at.causes));
      if (at) factor.scale(row, *at.words >> 8 * first, product.scales, type);
    }
  }

  bool is_disabled(const Block& block, uint32_t address) const {
    const size_t index = block.rank % shape.blocks * TensorMemory::kLanes + (address >> 16);
    return index / 32 < product.disabled_lanes.size() &&
           warp.u32(product.disabled_lanes[index / 32], lane) >> index % 32 & 1;
  }

  void add_row(Block& block, const Factor& a, const Factor& b, int row, int first) const {
    const uint32_t address = tensor_address(warp, lane, product.sums) + shape.place(row, first);
    if (is_disabled(block, address)) return;
    const TensorWords at = touch_tensor(warp, lane, block, address, shape.run(), Use::kWrite, access);
    const bool adds = warp[product.adds][lane] & 1;
    const int sign = shape.field(13, 1) == shape.field(14, 1) ? 1 : -1;
    const Type type = shape.sum();
    for (int column = 0; at && column < shape.run(); column += 8) {
      for (int j = column; const double sum : a.times(row, b, first + column)) {
        const double addend = adds ? product.addend_scale * value_of(at.words[j], type) : 0;
        const Cause before = adds && at.causes[j] != kDefined ? blame(warp, at.causes[j]) : kDefined;
        at.words[j] = sum_bits(sign * sum + addend, type, shape.field(3, 1));
        at.causes[j] = std::max({before, a.causes[row], b.causes[first + j]});
        ++j;
      }
    }
  }

  // Each block of a pair has its own rows of A and of the sums, and half of B.
  void run() const {
    if (!shape.is_known())
      return warp.stop(HazardKind::kIllegalUse, lane,
                       "the instruction descriptor {:#x} is no dense product that is simulated", shape.bits);
    const std::span<Block> group = group_of(warp, lane, shape.blocks);
    Factor b(shape.columns(), shape.depth());
    const int share = b.rows / static_cast<int>(shape.blocks);
    for (int first = 0; const Block& block : group) {
      matrix_at(warp[product.b][lane], block.rank, shape.field(16, 1))
          .load(warp, bit(lane), access, *shape.type(1), 0, share, b, first);
      first += share;
    }
    if (shape.is_scaled() && !group.empty()) scale(group[0], 1, b);
    for (Block& block : group) {
      Factor a(shape.rows(), shape.depth());
      load_a(block, a);
      if (shape.is_scaled()) scale(block, 0, a);
      for (int row = 0; row < a.rows; ++row) {
        for (int first = 0; first < b.rows; first += shape.run()) add_row(block, a, b, row, first);
      }
    }
  }
};

void Product::operator()(Warp& warp, Mask lanes) const {
  for (const int lane : Lanes(lanes)) Issue{*this, warp, lane}.run();
}

Action multiply(Decoder& d) {
  Product p{{d.choose({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8", "kind::mxf8f6f4", "kind::mxf4",
                       "kind::mxf4nvf4"}),
             blocks_of_group(d)}};
  d.take_one_of(
      {"collector::a::fill", "collector::a::use", "collector::a::lastuse", "collector::a::discard"});
  p.sums = d.tensor_memory_address();
  p.a_in_tensor_memory = d.peek().kind == ptx::Operand::Kind::kAddress;
  p.a = p.a_in_tensor_memory ? d.tensor_memory_address() : Address{.base = d.in()};
  p.b = d.in();
  p.descriptor = d.in();
  if (p.form.is_scaled()) {
    d.choose({"block_scale"});
    d.ignore({"scale_vec::1X", "scale_vec::2X", "block32"});
    p.scales = d.take("scale_vec::4X") || d.take("block16") ? 4 : p.form.depth() / 32;
    p.scale_addresses = {d.tensor_memory_address(), d.tensor_memory_address()};
  } else if (d.peek().kind == ptx::Operand::Kind::kVector) {
    p.disabled_lanes = d.ins(4 * p.form.blocks);
  }
  p.adds = d.in(kPred);
  if (d.operands_left() > 0) p.addend_scale /= 1 << d.constant(0, 15);
  return p;
}

// tcgen05.cp: rows of 16 or 32 B, each to a lane, or with .warpx4 to a lane of each warp.
Action copy(Decoder& d) {
  const uint32_t blocks = blocks_of_group(d);
  const int shape = d.choose({"128x256b", "128x128b", "32x128b"});
  const uint32_t rows = shape == 2 && d.take("warpx4") ? 32 : 128;
  const Address address = d.tensor_memory_address();
  return [=, descriptor = d.in()](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const Access access = tensor_access(warp, lane, TensorWork::kProducts);
      for (Block& block : group_of(warp, lane, blocks)) {
        const SharedMatrix matrix = matrix_at(warp[descriptor][lane], block.rank);
        for (uint32_t chunk = 0; chunk < TensorMemory::kLanes * (shape == 0 ? 2 : 1); ++chunk) {
          const uint32_t row = chunk % TensorMemory::kLanes;
          const uint32_t at = chunk / TensorMemory::kLanes * kChunk;
          const auto from =
              find_shared(warp, lane, in_block({Space::kCluster, matrix.k_major(row % rows, at)}, block.rank),
                          kChunk, kChunk);
          const TensorWords to = touch_tensor(
              warp, lane, block, tensor_address(warp, lane, address) + tensor_lanes(row) + at / 4, kChunk / 4,
              Use::kWrite, access);
          if (!from || !to) return;
          const Cause* causes = touch_shared(warp, lane, *from, kChunk, Use::kRead, access);
          for (uint32_t i = 0; i < kChunk / 4; ++i)
            to.causes[i] = causes ? cause_of_value(warp, causes + 4 * i, 4) : kDefined;
          std::memcpy(to.words, from->data(), kChunk);
        }
      }
    }
  };
}

// Triton 3.6 gives a shared address where a generic one is due.
Pointer committed_barrier(const Warp& warp, int lane, const Address& address) {
  const Pointer barrier = pointer_at(warp, lane, address);
  if (barrier.space != Space::kGlobal || barrier.address >> 32 != 0) return barrier;
  warp.report({HazardKind::kIllegalUse, true, warp.op}, lane, barrier.address,
              "tcgen05.commit takes this shared address as a generic one; add .shared::cluster");
  return {Space::kCluster, barrier.address};
}

Action commit(Decoder& d) {
  blocks_of_group(d);
  d.ignore({"mbarrier::arrive::one", "b64"});
  const Address address = d.address(d.space());
  const Row blocks = d.take("multicast::cluster") ? d.in() : kNoRow;
  return [=](Warp& warp, Mask lanes) {
    for (const int lane : Lanes(lanes)) {
      const Epoch work = tensor_access(warp, lane, TensorWork::kProducts).epoch;
      const Pointer barrier = committed_barrier(warp, lane, address);
      if (blocks == kNoRow) arrive_after(warp, lane, barrier, work);
      for (const int rank : Lanes(blocks == kNoRow ? 0 : warp.u32(blocks, lane) & 0xffff))
        arrive_after(warp, lane, in_block(barrier, rank), work);
    }
  };
}

// Compilers leave these out where a wait has completed the work, so nothing here asks for them.
Action fence(Decoder& /*d*/) { return no_effect; }

}  // namespace

Forms tcgen_forms() {
  static constexpr Form kForms[] = {{"tcgen05.mma", multiply},
                                    {"tcgen05.cp", copy},
                                    {"tcgen05.commit", commit},
                                    {"tcgen05.fence::before_thread_sync", fence},
                                    {"tcgen05.fence::after_thread_sync", fence}};
  return kForms;
}

}  // namespace tw::sim
