#include "tilewright/gemm.h"

#include <algorithm>
#include <cstdio>

#include "support/error.h"
#include "tilewright/tilewright.h"

namespace {

using tilewright::Matrix;
using tilewright::Precision;
using tilewright::Type;
using tw::UserError;

thread_local char last_error[2048];  // Not a string, since the failure may be to allocate.

constexpr std::pair<int, Type> kTypes[] = {{TILEWRIGHT_F32, Type::kF32},   {TILEWRIGHT_F16, Type::kF16},
                                           {TILEWRIGHT_BF16, Type::kBF16}, {TILEWRIGHT_E4M3, Type::kE4M3},
                                           {TILEWRIGHT_E5M2, Type::kE5M2}, {TILEWRIGHT_I8, Type::kI8},
                                           {TILEWRIGHT_I32, Type::kI32}};
constexpr std::pair<int, Precision> kComputes[] = {{TILEWRIGHT_COMPUTE_F32, Precision::kFma},
                                                   {TILEWRIGHT_COMPUTE_I32, Precision::kFma},
                                                   {TILEWRIGHT_COMPUTE_TF32, Precision::kTf32},
                                                   {TILEWRIGHT_COMPUTE_SPLIT, Precision::kSplit}};
constexpr std::pair<int, bool> kTransposes[] = {
    {TILEWRIGHT_OP_N, false}, {TILEWRIGHT_OP_T, true}, {TILEWRIGHT_OP_C, true}};

auto look_up(const auto& table, std::string_view parameter, int constant) {
  for (const auto& [key, value] : table)
    if (key == constant) return value;
  throw UserError("{} is {}; use one of the constants in tilewright/gemm.h", parameter, constant);
}

void require_at_least(std::string_view parameter, int64_t value, int64_t least) {
  if (value < least) throw UserError("{} is {}; it must be at least {}", parameter, value, least);
}

float read_scalar(std::string_view parameter, const void* scalar, int compute) {
  if (!scalar) throw UserError("{} is null; point it at a value in host memory", parameter);
  return compute == TILEWRIGHT_COMPUTE_I32 ? *static_cast<const int32_t*>(scalar)
                                           : *static_cast<const float*>(scalar);
}

// out = alpha a b + beta out, by the rules of BLAS.
void scale_and_add(Matrix a, Matrix b, const Matrix& out, float alpha, float beta, Precision precision,
                   void* stream) {
  if (alpha == 0 || a.cols == 0) {
    if (beta == 1) return;
    a.cols = b.rows = 0;
    alpha = 1;
  }
  // These are kept, so that a call allocates nothing.
  thread_local tilewright::Operands operands;
  thread_local tilewright::Options options;
  operands.a = a;
  operands.b = b;
  operands.out = out;
  operands.inputs.clear();
  if (alpha != 1 || beta != 0) operands.inputs.push_back({"alpha", alpha});
  if (beta != 0) operands.inputs.insert(operands.inputs.end(), {{"beta", beta}, {"c", out}});
  options.epilogue = beta != 0 ? "alpha * acc + beta * c" : alpha != 1 ? "alpha * acc" : "";
  options.precision = precision;
  tilewright::matmul(operands, options, stream);
}

tilewright_status fail(tilewright_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

}  // namespace

tilewright_status tilewright_gemm(void* stream, int transa, int transb, int64_t m, int64_t n, int64_t k,
                                  const void* alpha, const void* a, int a_type, int64_t lda, int64_t stride_a,
                                  const void* b, int b_type, int64_t ldb, int64_t stride_b, const void* beta,
                                  void* c, int c_type, int64_t ldc, int64_t stride_c, int64_t batch,
                                  int compute) try {
  const bool a_turned = look_up(kTransposes, "transa", transa),
             b_turned = look_up(kTransposes, "transb", transb);
  require_at_least("m", m, 0);
  require_at_least("n", n, 0);
  require_at_least("k", k, 0);
  require_at_least("lda", lda, std::max<int64_t>(1, a_turned ? k : m));
  require_at_least("ldb", ldb, std::max<int64_t>(1, b_turned ? n : k));
  require_at_least("ldc", ldc, std::max<int64_t>(1, m));
  require_at_least("batch", batch, 0);
  const Precision precision = look_up(kComputes, "compute", compute);
  const float scale = read_scalar("alpha", alpha, compute), keep = read_scalar("beta", beta, compute);
  if ((compute == TILEWRIGHT_COMPUTE_I32) != (c_type == TILEWRIGHT_I32))
    throw UserError("compute is {} and c_type is {}; TILEWRIGHT_COMPUTE_I32 and TILEWRIGHT_I32 go together",
                    compute, c_type);
  if (compute == TILEWRIGHT_COMPUTE_I32 && (keep != 0 || (scale != 0 && scale != 1)))
    throw UserError("alpha is {} and beta is {}; an i32 result is exact only with alpha 0 or 1 and beta 0",
                    scale, keep);

  // A column-major matrix is its transpose in row-major order, so this is C' = op(B)' op(A)'.
  const Matrix right{
      a, look_up(kTypes, "a_type", a_type), k, m, a_turned ? 1 : lda, a_turned ? lda : 1, batch, stride_a};
  const Matrix left{
      b, look_up(kTypes, "b_type", b_type), n, k, b_turned ? 1 : ldb, b_turned ? ldb : 1, batch, stride_b};
  const Matrix out{c, look_up(kTypes, "c_type", c_type), n, m, ldc, 1, batch, stride_c};
  scale_and_add(left, right, out, scale, keep, left.type == Type::kF32 ? precision : Precision::kFma, stream);
  return TILEWRIGHT_SUCCESS;
} catch (const UserError& error) {
  return fail(TILEWRIGHT_INVALID, error.what());
} catch (const tilewright::Error& error) {
  constexpr tilewright_status kByKind[] = {TILEWRIGHT_INVALID, TILEWRIGHT_DEVICE_ERROR,
                                           TILEWRIGHT_INTERNAL_ERROR};
  return fail(kByKind[static_cast<int>(error.kind())], error.what());
} catch (const std::exception& error) {
  return fail(TILEWRIGHT_INTERNAL_ERROR, error.what());
}

const char* tilewright_last_error(void) { return last_error; }
