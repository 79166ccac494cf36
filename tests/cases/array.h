#pragma once

#include <functional>
#include <vector>

#include "problem/dtype.h"
#include "tilewright/tilewright.h"

namespace tw::test {

using Values = std::function<double(int64_t row, int64_t col)>;

inline Values all(double value) {
  return [=](int64_t, int64_t) { return value; };
}

// From -3 to 3, in a pattern that depends on the seed.
inline Values integers(int seed) {
  return [=](int64_t row, int64_t col) { return (row * (seed + 2) + col * (col + seed) + row / 7) % 7 - 3; };
}

// The product of `k` terms.
inline Values product(const Values& a, const Values& b, int64_t k) {
  return [=](int64_t row, int64_t col) {
    double sum = 0;
    for (int64_t i = 0; i < k; ++i) sum += a(row, i) * b(i, col);
    return sum;
  };
}

inline std::vector<double> table(int64_t rows, int64_t cols, const Values& values) {
  std::vector<double> flat(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) flat[i] = values(i / cols, i % cols);
  return flat;
}

// A compact matrix that owns its memory, and starts `offset` elements into it.
class Array : public tilewright::Matrix {
 public:
  Array(tilewright::Type type, int64_t rows, int64_t cols, const Values& values = all(-77), int offset = 0)
      : Matrix{nullptr, type, rows, cols}, offset_(offset), buffer_(at(rows * cols)) {
    data = static_cast<char*>(buffer_.data()) + at(0);
    std::vector<char> host(at(rows * cols));
    for (int64_t i = 0; i < rows * cols; ++i)
      store_element(DType(type), values(i / cols, i % cols), &host[at(i)]);
    buffer_.upload(host.data());
  }

  std::vector<double> read() const {
    std::vector<char> host(at(rows * cols));
    buffer_.download(host.data());
    return table(rows, cols, [&](int64_t row, int64_t col) {
      return load_element(DType(type), &host[at(row * cols + col)]);
    });
  }

 private:
  size_t at(int64_t index) const { return (offset_ + index) * size_of(DType(type)); }

  int offset_;
  tilewright::Buffer buffer_;
};

}  // namespace tw::test
