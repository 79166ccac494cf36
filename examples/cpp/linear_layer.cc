// y = relu(x w' + bias) in one kernel: on the GPU or, where there is none, on the simulator.
#include <tilewright/tilewright.h>

#include <cstdio>
#include <vector>

namespace tw = tilewright;

static tw::Buffer on_device(const std::vector<float>& values) {
  tw::Buffer buffer(values.size() * sizeof(float));
  buffer.upload(values.data());
  return buffer;
}

int main() try {
  const tw::Buffer x = on_device({1, 2, 3, 4, 5, 6});
  const tw::Buffer w = on_device({1, 0, -1, 1, 1, 1});
  const tw::Buffer bias = on_device({1, 10});
  const tw::Buffer y(4 * sizeof(float));

  const tw::Operands operands{
      .a = {x.data(), tw::Type::kF32, 2, 3},
      .b = tw::Matrix{w.data(), tw::Type::kF32, 2, 3}.transposed(),
      .out = {y.data(), tw::Type::kF32, 2, 2},
      .inputs = {{"bias", tw::Matrix{bias.data(), tw::Type::kF32, 1, 2}}},
  };
  const tw::Matmul layer(operands, {.epilogue = "relu(acc + bias)"});
  layer.launch(operands);

  float result[4];
  y.download(result);
  std::printf("%g %g\n%g %g\n", result[0], result[1], result[2], result[3]);
} catch (const tw::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
