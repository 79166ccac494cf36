#include "kernel/widen.h"

#include <cmath>

#include "kernel/numbers.h"

namespace tw {
namespace {

using ir::bits;
using ir::f32;

constexpr int kPairsInRun = 4;  // Of one row, in one thread.

// Arithmetic on both halves of a register.
class Pairs {
 public:
  Pairs(KernelBuilder& b, DType type) : b_(b), type_(type), fraction_(type == DType::kF16 ? 10 : 7) {}

  // The `which`-th pair of codes in a word, less the zero, over `scale_boost`. All of this is exact.
  Expr decode(Format format, const Expr& word, int which, const Expr& zero) const {
    if (format == Format::kInt4) return of_int4(word, which, zero.defined() ? zero : f32(kUsualZero));
    if (format == Format::kE2M1) return of_e2m1(word, which);
    if (format == Format::kE4M3) {  // Each byte, with its sign extended to fill a half.
      const Expr spread = call(isa::kPermuteBytes, {word, bits(0), bits(0x9180)});
      return of_small_floats(shifted(spread, fraction_ - 3), 4, 3);
    }
    const Expr spread = b_.let("spread", call(isa::kPermuteBytes, {word, bits(0), bits(0x4140)}));
    return fma(inlay(spread, 0x7f, unit()), constant(1), inlay(spread, 0x80, -unit()));
  }

  // A scale that the type cannot hold is two bf16 parts, or is applied in f32.
  Expr scaled(const Expr& values, const Expr& scale, DType scale_type) const {
    const bool is_bf16 = type_ == DType::kBF16;
    const Expr high = both(scale);
    if (scale_type == type_ || scale_type == DType::kE4M3 || (is_bf16 && scale_type == DType::kE8M0))
      return times(values, high);
    if (is_bf16) return fma(values, high, times(values, both(subtract(scale, unpack(type_, high, 0)))));
    const auto half = [&](int i) { return tw::times(unpack(type_, values, i), scale); };
    return pack(type_, half(0), half(1), b_.sm());
  }

 private:
  double unit() const { return 1 << fraction_; }  // The least number whose last place is 1.
  Expr both(const Expr& x) const { return pack(type_, x, x, b_.sm()); }
  Expr fma(const Expr& x, const Expr& y, const Expr& z) const {
    return call(type_ == DType::kF16 ? isa::kFmaHalves : isa::kFmaBfloats, {x, y, z});
  }
  Expr times(const Expr& x, const Expr& y) const { return fma(x, y, constant(-0.0)); }

  Expr constant(double value) const {
    uint16_t half = 0;
    store_element(type_, value, &half);
    return bits(half * 0x10001U);
  }

  static Expr shifted(const Expr& word, int left) {
    return left == 0 ? word : call(left > 0 ? isa::kShiftLeft : isa::kShiftRight, {word, std::abs(left)});
  }

  // The masked bits become the last places of `base`.
  Expr inlay(const Expr& word, uint32_t mask, double base) const {
    return call(isa::kAndOr, {word, bits(mask * 0x10001U), constant(base)});
  }

  // Each half has room for two nibbles, so every other pair needs no shift. The upper one overflows a bf16's
  // fraction, but the subnormals and the least normal numbers are evenly spaced.
  Expr of_int4(const Expr& word, int which, const Expr& zero) const {
    const bool is_upper = which % 2 == 1;
    const int place = is_upper ? 4 : 0;
    const double step = 1.0 / scale_boost(Format::kInt4, type_);
    const bool is_subnormal = is_upper && type_ == DType::kBF16;
    const double base = is_subnormal ? 0 : unit() * step;
    const double weight = is_subnormal ? 0x1p129 * step : 1.0 / (1 << place);
    const Expr offset = tw::fma(zero, number(Type::kF32, -step), number(Type::kF32, -base * weight));
    return fma(inlay(shifted(word, place - 4 * which), 15 << place, base), constant(weight), both(offset));
  }

  // The signs of two codes move together, to lie as far from their magnitudes as in the type.
  Expr of_e2m1(const Expr& word, int which) const {
    const int apart = type_ == DType::kF16 ? 8 : 4, below = (4 * which & apart) == 0 ? apart : 0;
    const int upper = 4 * which + below;
    const Expr merged =
        call(isa::kSelectBits, {bits((0x8000U | 0x8000U >> apart) * 0x10001U), shifted(word, 12 - upper),
                                shifted(word, fraction_ - 1 - upper)});
    return of_small_floats(shifted(merged, below), 2, 1);
  }

  // Their bits lie in the type's own fields, where they lack only its larger bias.
  Expr of_small_floats(const Expr& word, int exponent, int fraction) const {
    const uint32_t magnitude = ((1U << (exponent + fraction)) - 1) << (fraction_ - fraction);
    return times(call(isa::kAnd, {word, bits((0x8000 | magnitude) * 0x10001U)}),
                 constant(std::ldexp(1, (1 << (14 - fraction_)) - (1 << (exponent - 1)))));
  }

  KernelBuilder& b_;
  DType type_;
  int fraction_;
};

}  // namespace

Fragment load_codes(KernelBuilder& b, const Mainloop& loop, const std::string& name, const SharedTile& tile,
                    const Expr& first_run, int runs) {
  const Feed& feed = loop.feeds[kRow];
  const ir::Layout layout = codes_layout(loop, runs);
  const Fragment codes =
      Fragment::declare(b, name + "_codes", {layout, feed.type, feed.packing() > 1 ? 1 : 2});
  const SharedTile from = tile.moved({0, first_run * (kPackedRun / feed.packing())});
  feed.packing() > 1 ? load_matrices(b, codes, from) : load(b, codes, from);
  return codes;
}

Fragment widen(KernelBuilder& b, const Mainloop& loop, const Fragment& codes, const Scales& scales,
               int product, const Expr& first, int runs, const Expr& k) {
  const Feed& feed = loop.feeds[kRow];
  const DType type = loop.feeds[kCol].type;
  const Pairs pairs(b, type);
  const int atoms = loop.atoms_down();
  const Fragment weights =
      Fragment::declare(b, "weights", FragmentFormat::packed({.registers = {{16 * runs * atoms}}}, type));
  b.comment(loop.scales_sums ? "Widen the codes." : "Widen the codes, and scale them.");
  b.unrolled("atom", atoms, [&](const Expr& atom) {
    b.unrolled("run", runs, [&](const Expr& run) {
      b.unrolled("row", 2, [&](const Expr& row) {
        const Expr sum = atom * (loop.warp_tile[kCol] / 2) + 2 * row;
        for (int pair = 0; pair < kPairsInRun; ++pair) {
          const Expr piece = feed.packing() > 1 ? first + run : (first + run) * kPairsInRun + pair;
          const Expr word = cast(Type::kBits, codes.word(atom * (codes.words() / atoms) + 2 * piece + row));
          const Expr at = k + run * kPackedRun + 8 * pair;
          const Expr values =
              b.let("values", pairs.decode(feed.scheme->format, word, pair, scales.zero(product, sum, at)));
          b.assign(weights.word(((atom * runs + run) * kPairsInRun + pair) * 2 + row),
                   loop.scales_sums ? values
                                    : pairs.scaled(values, scales.scale(product, sum, at), feed.scale_type));
        }
      });
    });
  });
  return weights;
}

}  // namespace tw
