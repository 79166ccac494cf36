#include "api/call.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "runtime/simulated_device.h"
#include "support/math.h"

namespace tw {
namespace {

using tilewright::Matrix;

static_assert(int(tilewright::Type::kI32) == int(DType::kI32) &&
              int(tilewright::Precision::kSplit) == int(Precision::kSplit));

constexpr size_t kRememberedEpilogues = 64;

// The thread's problem for this epilogue. Its other fields are stale.
Problem& problem_with(const std::string& epilogue) {
  thread_local std::unordered_map<std::string, Problem> problems;
  if (const auto found = problems.find(epilogue); found != problems.end()) return found->second;
  if (problems.size() >= kRememberedEpilogues) problems.clear();
  Problem problem{.epilogue = epilogue.empty() ? Epilogue() : parse_epilogue(epilogue)};
  return problems.emplace(epilogue, std::move(problem)).first->second;
}

// The public enumerations are in the order of ours, but a caller may pass any number.
template <typename Ours>
Ours converted(auto theirs, Ours last, std::string_view what) {
  if (static_cast<unsigned>(theirs) > static_cast<unsigned>(last))
    throw UserError("{} is not a {}; use one of the enumerators", static_cast<int>(theirs), what);
  return static_cast<Ours>(theirs);
}

void require_shape(std::string_view name, const Matrix& matrix, int64_t rows, int64_t cols) {
  if (matrix.rows == rows && matrix.cols == cols) return;
  throw UserError("{} is {}x{}, but the other operands need it to be {}x{}", name, matrix.rows, matrix.cols,
                  rows, cols);
}

}  // namespace

Call::Call(const tilewright::Operands& operands, const tilewright::Options& options)
    : problem(problem_with(options.epilogue)),
      choices{options.schedule, options.sm_limit},
      device_name_(options.device) {
  const auto& [a, b, out, inputs, b2, group_ends] = operands;
  problem.m = a.rows;
  problem.n = b.cols;
  problem.k = a.cols;
  problem.batch = out.batch;
  problem.groups = group_ends ? b.batch : 0;
  problem.precision = converted(options.precision, Precision::kSplit, "Precision");
  problem.is_static = options.static_shapes;
  problem.batch_invariant = options.batch_invariant;
  if (group_ends && b.batch < 1)
    throw UserError("b has a batch of {}; a grouped product needs at least one matrix", b.batch);

  require_shape("b", b, problem.k, problem.n);
  require_shape("out", out, problem.m, problem.n);
  const int64_t b_batch = group_ends ? b.batch : out.batch;
  problem.out = view_of("out", out, kSlotOut, out.batch);
  problem.a = view_of("a", a, kSlotA, out.batch);
  problem.b.assign(1, view_of("b", b, kSlotB, b_batch));
  if (problem.epilogue.accumulators() == 2 || b2.data) {
    require_shape("b2", b2, problem.k, problem.n);
    problem.b.push_back(view_of("b2", b2, kSlotB2, b_batch));
  }
  if (group_ends) view_of("group_ends", {group_ends, tilewright::Type::kI32, 1, b.batch}, kSlotGroupEnds, 1);
  add_inputs(inputs);
}

View Call::view_of(std::string_view name, const Matrix& matrix, int slot, int64_t batch) {
  if (matrix.batch != batch && matrix.batch != 1)
    throw UserError("{} has a batch of {}; it must be {} or 1", name, matrix.batch, batch);
  arguments[slot] = reinterpret_cast<Address>(matrix.data);
  if (matrix.rows > 0 && matrix.cols > 0 && matrix.batch > 0) addresses_[address_count_++] = arguments[slot];
  return {converted(matrix.type, DType::kI32, "Type"), matrix.row_stride, matrix.col_stride,
          matrix.batch == 1 ? 0 : matrix.batch_stride, alignment_of(arguments[slot], 16)};
}

void Call::add_inputs(std::span<const tilewright::Input> inputs) {
  const std::vector<std::string>& names = problem.epilogue.inputs;
  problem.inputs.resize(names.size());
  for (int i = 0; i < std::ssize(names); ++i) {
    const auto input = std::ranges::find(inputs, names[i], &tilewright::Input::name);
    if (input == inputs.end()) throw UserError("the epilogue uses '{}'; add it to the inputs", names[i]);
    if (const float* scalar = std::get_if<float>(&input->value)) {
      problem.inputs[i] = {.is_scalar = true};
      arguments[kFirstInput + i] = std::bit_cast<uint32_t>(*scalar);
      continue;
    }
    Matrix matrix = std::get<Matrix>(input->value);
    if (matrix.rows == 1) std::tie(matrix.rows, matrix.row_stride) = std::pair(problem.m, 0);
    if (matrix.cols == 1) std::tie(matrix.cols, matrix.col_stride) = std::pair(problem.n, 0);
    require_shape(names[i], matrix, problem.m, problem.n);
    problem.inputs[i] = {.view = view_of(names[i], matrix, kFirstInput + i, problem.batch)};
  }
  if (inputs.size() != names.size()) {
    throw UserError("the epilogue '{}' uses {} input(s), but {} were given; remove the others",
                    to_string(problem.epilogue), names.size(), inputs.size());
  }
}

Device& Call::device(Stream stream) const {
  return device_holding({addresses_.data(), address_count_}, stream, device_name_);
}

void rethrow_as_public() {
  using tilewright::Error;
  try {
    throw;
  } catch (const DeviceError& error) {
    throw Error(Error::Kind::kDevice, error.what());
  } catch (const UserError& error) {
    throw Error(Error::Kind::kInvalid, error.what());
  } catch (const HazardError& error) {
    throw Error(Error::Kind::kInternal, error.what());
  } catch (const std::logic_error& error) {
    throw Error(Error::Kind::kInternal, error.what());
  }
}

}  // namespace tw
