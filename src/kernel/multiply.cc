#include "kernel/multiply.h"

#include "kernel/numbers.h"

namespace tw {

namespace {

// Whether as_real_matrix negates the entry that takes a part of y to a part of the product.
bool is_negated(const Mainloop& loop, int part_of_y, int part) {
  const bool of_x = loop.feeds[kRow].is_conjugate, of_y = loop.feeds[kCol].is_conjugate;
  return part_of_y == 0 ? part == 1 && of_x : part == 0 ? of_x == of_y : of_y;
}

// An instruction takes two rows, 8 apart, at one k and then at another. A complex number makes both rows.
Fragment in_instruction_order(KernelBuilder& b, const Mainloop& loop, const Fragment& loaded) {
  const bool is_paired = is_complex(loaded.type) && loop.is(MultiplyKind::kMma);
  const FragmentFormat format = {{.registers = {{loaded.words() * (is_paired ? 2 : 1)}}},
                                 real_of(loaded.type)};
  const Fragment ordered = Fragment::declare(b, loaded.registers.array->name + "_rows", format);
  b.unrolled("i", ordered.words() / 2, [&](const Expr& i) {
    for (const int row : {0, 1}) {
      Expr value;
      if (!is_complex(loaded.type)) {
        value = loaded.word(i / 2 * 4 + i % 2 + 2 * row);
      } else {
        const auto [for_real, for_imaginary] = as_real_matrix(loop, loaded, is_paired ? i / 2 : i);
        value = select(equal((is_paired ? i : b.lane()) % 2, 0), for_real[row], for_imaginary[row]);
      }
      b.assign(ordered.word(2 * i + row), value);
    }
  });
  return ordered;
}

}  // namespace

Stage<SharedTile> stage_at(const KernelBuilder& b, const Mainloop& loop, const Expr& address) {
  Stage<SharedTile> stage;
  for (const Axis axis : {kRow, kCol}) {
    const Feed& feed = loop.feeds[axis];
    const Expr first = address + b.named(axis == kRow ? "kRowTileAt" : "kColTileAt", feed.offset);
    stage[axis].push_back({feed.shared, first});
    for (int i = 1; i < feed.tiles(); ++i)
      stage[axis].push_back(
          {feed.shared,
           first + i * b.named(axis == kRow ? "kRowTileBytes" : "kColTileBytes", feed.tile_bytes)});
  }
  return stage;
}

std::vector<Fragment> declare_sums(KernelBuilder& b, const ProductKernel& product, const char* name) {
  const Mainloop& loop = product.loop;
  const FragmentFormat format = {.layout = accumulator_layout(loop),
                                 .type = info_of(loop.feeds[kCol].type).sums,
                                 .weave = loop.is(MultiplyKind::kFma) ? 1 : 2};
  const int products = loop.products();
  const Fragment all = Fragment::declare(b, name, format, products);
  b.unrolled("i", all.registers.size(),
             [&](const Expr& i) { b.assign(all.word(i), zero(register_type(all.type))); });
  std::vector<Fragment> sums(products);
  for (int i = 0; i < products; ++i) sums[i] = all.copy(i);
  return sums;
}

std::array<std::array<Expr, 2>, 2> as_real_matrix(const Mainloop& loop, const Fragment& of,
                                                  const Expr& element) {
  const auto entry = [&](int part_of_y, int part) {
    const Expr value = of.value(element, part ^ part_of_y);
    return is_negated(loop, part_of_y, part) ? negate(value) : value;
  };
  return {{{entry(0, 0), entry(0, 1)}, {entry(1, 0), entry(1, 1)}}};
}

std::vector<Fragment> tensor_core_parts(KernelBuilder& b, const Mainloop& loop, Axis axis,
                                        std::vector<Fragment> loaded) {
  const Convert convert = loop.feeds[axis].convert;
  for (Fragment& fragment : loaded) {
    if (axis == kRow && is_wide(fragment.type)) fragment = in_instruction_order(b, loop, fragment);
  }
  if (real_of(loaded.front().type) != DType::kF32) return loaded;
  std::vector<Fragment> parts;
  for (const Fragment& fragment : loaded) {
    const auto declare = [&](const char* suffix) {
      parts.push_back(
          {fragment, b.registers(fragment.registers.array->name + suffix, Type::kBits, fragment.words())});
      return parts.back();
    };
    const Fragment high = declare("_tf32");
    const Fragment low = convert == Convert::kSplit ? declare("_rest") : high;
    b.unrolled("i", fragment.words(), [&](const Expr& i) {
      const Expr x = fragment.word(i);
      if (convert == Convert::kSplit) {
        const std::array<Expr, 2> halves = split_to_tf32(b, x);
        b.assign(high.word(i), cast(Type::kBits, halves[0]));
        b.assign(low.word(i), cast(Type::kBits, halves[1]));
      } else {
        b.assign(high.word(i),
                 convert == Convert::kNone ? cast(Type::kBits, x) : call(isa::kRoundToTf32, {x}));
      }
    });
  }
  return parts;
}

// Each is loaded alone, into its own register: the assembler would repeat a move for every instruction that
// reads it. Both sides may take k in any order, and this one spreads a load over all the banks. A pair of
// lanes meets the two parts of one complex number.
Fragment load_doubles(KernelBuilder& b, const Mainloop& loop, Axis axis, const std::string& name,
                      const SharedTile& tile, const Expr& slice) {
  const int reals = reals_in(loop.feeds[axis].type), depth = 2 * reals, rows = axis == kRow ? 2 : 1;
  const int atom_rows = axis == kRow ? loop.atom_rows() : 8;
  const Fragment to =
      Fragment::declare(b, name + "_fragment",
                        {{.registers = {{loop.warp_tile[axis] / atom_rows * depth * rows}}}, DType::kF64});
  const Expr first_row = operand_layout(loop, axis).coord(b.thread(), 0)[kRow], lane = b.lane() % 4;
  const auto real_k = [&](const Expr& k) {  // Two slices share a line of 128 bytes.
    if (loop.slices() % 2 == 1) return slice * 8 + 2 * lane + (lane + k) % 2;
    return slice / 2 * 16 + lane / 2 * 8 + (lane ^ (slice % 2 * 2 + k)) * 2 + lane % 2;
  };
  b.unrolled("atom", to.words() / depth / rows, [&](const Expr& atom) {
    b.unrolled("k", depth, [&](const Expr& k) {
      for (int row = 0; row < rows; ++row) {
        const Expr word = to.word((atom * depth + k) * rows + row), top = first_row + atom * atom_rows;
        const Expr address = reals == 1
                                 ? tile.address({top + 8 * row, real_k(k)})
                                 : tile.address({top, slice * 8 + lane / 2 * 4 + k}) + (lane + row) % 2 * 8;
        b.emit(isa::load(isa::Space::kShared, 8, Type::kF64), {word, b.hint(name + "_at", address)});
        const auto sign = [&](int part_of_y) {
          return ir::bits(is_negated(loop, part_of_y, row) ? 1U << 31 : 0);
        };
        if (axis == kRow && reals == 2 && (is_negated(loop, 0, row) || is_negated(loop, 1, row)))
          b.assign(word, call(isa::kFlipSign, {word, select(equal(lane % 2, 0), sign(0), sign(1))}));
      }
    });
  });
  return to;
}

isa::MatrixShape matrix_shape(const Mainloop& loop, int sm) {
  const auto type_of = [&](Axis axis) {
    return find_atom(loop.atom->kind, loop.feeds[loop.widens ? kCol : axis].type, sm)->operand;
  };
  return {.k = is_wide(loop.feeds[kRow].type) ? 8 : loop.atom->depth,
          .a_type = type_of(kRow),
          .b_type = type_of(kCol)};
}

}  // namespace tw
