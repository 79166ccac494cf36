#include "kernel/epilogue.h"

#include <numeric>

#include "kernel/arithmetic.h"
#include "kernel/numbers.h"
#include "support/math.h"

namespace tw {
namespace {

bool is_full(const EpilogueInput& input) {
  return !input.scalar.defined() && !input.tensor.strides[kRow].is(0) && !input.tensor.strides[kCol].is(0);
}

}  // namespace

TileEpilogue::TileEpilogue(KernelBuilder& b, const Output& output, const Tile& tile, ir::Layout layout)
    : b_(b), output_(output), tile_(tile), layout_(std::move(layout)), inputs_(output.inputs.size()) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!output.inputs[i].early) continue;
    b.comment(output.inputs[i].name + " loads behind the main loop.");
    inputs_[i] = declare(output.inputs[i]);
    load(b, inputs_[i]->fragment, inputs_[i]->tile);
  }
}

TileEpilogue::Loaded TileEpilogue::declare(const EpilogueInput& input) {
  return {Fragment::declare(b_, input.name + "_values", input_fragment(layout_, input.tensor)),
          tile_.of(b_, input.tensor)};
}

Expr TileEpilogue::value_of(size_t input, const Expr& element) {
  const EpilogueInput& source = output_.inputs[input];
  if (source.scalar.defined()) return source.scalar;
  const bool same_in_rows = source.tensor.strides[kRow].is(0);
  const bool same_in_cols = source.tensor.strides[kCol].is(0);
  const Expr index = same_in_rows && same_in_cols ? 0
                     : is_full(source)            ? element
                                       : layout_.broadcast_index(same_in_rows ? kRow : kCol, element);
  return b_.let(source.name, to_f32(inputs_[input]->fragment.value(index)));
}

void TileEpilogue::apply(const std::vector<Fragment>& sums, const Fragment& results) {
  const int size = layout_.size();
  // Packs `count` values into the results from element `first` on.
  const auto pack_results = [&](const ir::Registers& values, const Expr& first, int count) {
    b_.unrolled("i", ceil_div(count, results.per_word), [&](const Expr& i) {
      const Expr low = i * results.per_word;
      b_.assign(results.word(first / results.per_word + i),
                pack(results.type, values[low], values[min(low + results.per_word - 1, count - 1)], b_.sm()));
    });
  };
  if (output_.epilogue.is_identity()) return pack_results(sums[0].registers, 0, size);

  b_.comment("The epilogue: " + to_string(output_.epilogue));
  std::vector<size_t> streamed;  // Full tensors that there is no room to hold whole.
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const EpilogueInput& input = output_.inputs[i];
    if (input.early || input.scalar.defined()) continue;
    inputs_[i] = declare(input);
    if (is_full(input)) {
      streamed.push_back(i);
    } else {
      load(b_, inputs_[i]->fragment, inputs_[i]->tile);
    }
  }
  // A piece is packed as soon as it is computed, or the assembler runs out of registers.
  const int piece = size % 2 == 0 ? std::gcd(size, 8) : size;
  const int batch = std::gcd(size / piece, 4) * piece;
  const auto load_batch = [&](const Expr& first) {
    for (const size_t i : streamed) load(b_, inputs_[i]->fragment, inputs_[i]->tile, {first, batch});
  };
  b_.unrolled("piece", size / piece, [&](const Expr& p) {
    if (!streamed.empty())
      b_.when(equal(p * piece % batch, 0), [&] { load_batch(p * piece / batch * batch); });
    const ir::Registers values = b_.registers("values", Type::kF32, piece);
    b_.unrolled("i", piece, [&](const Expr& i) {
      const Expr element = p * piece + i;
      std::vector<Expr> accumulators;
      std::vector<Expr> inputs;
      for (const Fragment& sum : sums) accumulators.push_back(to_f32(sum.word(element)));
      for (size_t input = 0; input < inputs_.size(); ++input) inputs.push_back(value_of(input, element));
      b_.assign(values[i], compute(b_, output_.epilogue, accumulators, inputs));
    });
    pack_results(values, p * piece, piece);
  });
}

}  // namespace tw
