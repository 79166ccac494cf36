#include "kernel/side_kernels.h"

#include "kernel/epilogue.h"
#include "kernel/halves.h"
#include "kernel/numbers.h"
#include "kernel/sums.h"

namespace tw {

namespace {

void copy_tile(KernelBuilder& b, const RepackKernel::Copy& copy, const Tile& tile) {
  const DType type = copy.source.type;
  const SharedTile shared = {copy.shared, b.shared()};
  b.comment("Read along the source's lines. Zeros past its edge fill the last vector of the copy's.");
  const Fragment read =
      Fragment::declare(b, "read", FragmentFormat::as_loaded(copy.load, type, copy.source.access));
  load(b, read, tile.of(b, copy.source));
  const Fragment roots = copy.scales ? load_roots(b, copy.store, tile.of(b, *copy.scales)) : Fragment();

  const int loaded_copies = copy.scales ? 1 : static_cast<int>(copy.parts.size());
  Fragment written = Fragment::declare(b, "written", FragmentFormat::packed(copy.store, type), loaded_copies);
  const bool rearranges = copy.load != copy.store || read.per_word != written.per_word;
  if (rearranges) {
    store(b, shared, read);
    b.emit(isa::kSyncBlock);
    load(b, written, shared);
  } else {
    b.unrolled("i", read.words(), [&](const Expr& i) { b.assign(written.word(i), read.word(i)); });
  }
  b.comment("Write along the copy's lines.");
  if (copy.scales) {
    written = split_to_halves(b, written, roots);
  } else if (copy.parts.size() == 2) {
    b.unrolled("i", written.words(), [&](const Expr& i) {
      const auto [high, low] = split_to_tf32(b, written.word(i));
      b.assign(written.copy(1).word(i), low);
      b.assign(written.word(i), high);
    });
  }
  for (size_t part = 0; part < copy.parts.size(); ++part)
    store(b, tile.of(b, copy.parts[part]), written.copy(part));
  if (rearranges && copy.order.persistent) b.emit(isa::kSyncBlock);
}

std::vector<Fragment> add_splits(KernelBuilder& b, const ReductionKernel& reduction, int section,
                                 const Tile& tile) {
  const FragmentFormat format = {reduction.layout, reduction.sum_type};
  const auto declare_sum = [&] {
    const Fragment sum = Fragment::declare(b, "sum", format);
    b.unrolled("i", sum.words(),
               [&](const Expr& i) { b.assign(sum.word(i), zero(register_type(sum.type))); });
    return sum;
  };
  if (reduction.splits.is(0)) return std::vector(kMaxProductsInSection, declare_sum());
  const int in_flight = 64 / (format.layout.size() * registers_for(format.type));
  const int team = std::max(reduction.order.team, 1);
  std::vector<Fragment> sums;
  for (const GlobalMatrix& partial_sums : reduction.partial_sums[section]) {
    const Fragment sum = sums.emplace_back(declare_sum());
    const GlobalTile start =
        GlobalTile::at(b, partial_sums, tile.batch * reduction.splits, tile.origin, tile.left);
    const auto add_at_once = [&](const Expr& first, int count) {
      const Fragment partial = Fragment::declare(b, "partial", format, count);
      b.unrolled("s", count, [&](const Expr& s) {
        GlobalTile split = start;
        split.origin = start.origin + batch_offset(partial_sums, first + s * team) * size_of(format.type);
        split.left[kRow] = select(first + s * team < reduction.splits, tile.left[kRow], 0);
        load(b, partial.copy(s), split);
      });
      b.unrolled("s", count, [&](const Expr& s) {
        b.unrolled("i", sum.words(),
                   [&](const Expr& i) { b.assign(sum.word(i), add(sum.word(i), partial.copy(s).word(i))); });
      });
    };
    b.comment("Add the splits in order. Few of them leave many tiles, whose time goes into instructions.");
    const int few = 3;
    b.when(
        ir::boolean(team == 1 && in_flight > few) && reduction.splits <= few, [&] { add_at_once(0, few); },
        [&] {
          b.loop("first_split", b.thread() % team, reduction.splits, team * in_flight,
                 [&](const Expr& first) { add_at_once(first, in_flight); });
        });
  }
  return sums;
}

}  // namespace

void build_repack(KernelBuilder& b, const RepackKernel& repack) {
  b.wait_for_prior_kernel();
  b.let_next_kernel_start();
  for (const RepackKernel::Copy& copy : repack.copies)
    for_each_tile(b, copy.order, [&](const Tile& tile) { copy_tile(b, copy, tile); });
}

void build_reduction(KernelBuilder& b, const ReductionKernel& reduction) {
  b.let_next_kernel_start();
  b.wait_for_prior_kernel();
  for_each_tile(b, reduction.order, [&](const Tile& tile) {
    for (int section = 0; section < std::ssize(reduction.endings); ++section) {
      b.when(equal(tile.section, section), [&] {
        Tile known = tile;
        known.section = section;
        TileEpilogue epilogue(b, reduction.endings[section], section, known, reduction.layout);
        const std::vector<Fragment> sums = add_splits(b, reduction, section, tile);
        add_across_team(b, reduction.order, tile, sums,
                        [&] { epilogue.run(sums, [&] { epilogue.store_directly(); }); });
      });
    }
  });
}

}  // namespace tw
