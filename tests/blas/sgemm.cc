// Reference BLAS's SGEMM through the C interface, to preload into a program that calls it on host arrays.

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "tilewright/gemm.h"
#include "tilewright/tilewright.h"

// The program's handler of bad arguments.
extern "C" [[gnu::weak]] void xerbla_(const char* routine, const int* position, size_t routine_length);

namespace {

constexpr size_t kCapacity = 1 << 14;  // Elements. The testers' matrices are at most 66 by 65.

struct Calls {
  int count = 0;
  ~Calls() { std::printf("sgemm_ was called %d times\n", count); }
} calls;

// A host matrix, copied to the device.
class Staged {
 public:
  void* upload(const float* from, int rows, int cols, int pitch) {
    count_ = rows > 0 && cols > 0 && pitch >= rows ? size_t(cols - 1) * pitch + rows : 0;
    if (count_ > kCapacity) std::abort();
    std::copy_n(from, count_, host_.begin());
    buffer_.upload(host_.data());
    return buffer_.data();
  }

  void download(float* to) {
    buffer_.download(host_.data());
    std::copy_n(host_.begin(), count_, to);
  }

 private:
  std::vector<float> host_ = std::vector<float>(kCapacity);
  tilewright::Buffer buffer_{kCapacity * sizeof(float)};
  size_t count_ = 0;
};

int operation(char letter) { return static_cast<int>(std::string_view("NTC").find(std::toupper(letter))); }

// The message starts with the name of the argument at fault.
void report(std::string_view message) {
  constexpr std::string_view kNames[] = {"transa", "transb", "m",   "n",    "k", "alpha", "a",
                                         "lda",    "b",      "ldb", "beta", "c", "ldc"};
  const int position = std::ranges::find(kNames, message.substr(0, message.find(' '))) - kNames + 1;
  if (position <= std::ssize(kNames)) return xerbla_("SGEMM ", &position, 6);
  std::fprintf(stderr, "%s\n", tilewright_last_error());
  std::abort();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void sgemm_(const char* transa, const char* transb, const int* m,
                                                      const int* n, const int* k, const float* alpha,
                                                      const float* a, const int* lda, const float* b,
                                                      const int* ldb, const float* beta, float* c,
                                                      const int* ldc) {
  static auto& [staged_a, staged_b, staged_c] = *new std::array<Staged, 3>;
  ++calls.count;
  const int op_a = operation(*transa), op_b = operation(*transb);
  const tilewright_status status = tilewright_gemm(
      nullptr, op_a, op_b, *m, *n, *k, alpha, staged_a.upload(a, op_a ? *k : *m, op_a ? *m : *k, *lda),
      TILEWRIGHT_F32, *lda, 0, staged_b.upload(b, op_b ? *n : *k, op_b ? *k : *n, *ldb), TILEWRIGHT_F32, *ldb,
      0, beta, staged_c.upload(c, *m, *n, *ldc), TILEWRIGHT_F32, *ldc, 0, 1, TILEWRIGHT_COMPUTE_F32);
  status == TILEWRIGHT_SUCCESS ? staged_c.download(c) : report(tilewright_last_error());
}
