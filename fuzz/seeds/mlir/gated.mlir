module @mlp {
  func.func public @main(%x: tensor<2x?x8xbf16>, %gate: tensor<6x8xbf16>, %up: tensor<8x6xbf16>) -> tensor<2x?x6xbf16> {
    %t = "stablehlo.transpose"(%gate) <{permutation = array<i64: 1, 0>}> : (tensor<6x8xbf16>) -> tensor<8x6xbf16>
    %g = stablehlo.dot_general %x, %t, contracting_dims = [2] x [0] : (tensor<2x?x8xbf16>, tensor<8x6xbf16>) -> tensor<2x?x6xf32>
    %u = stablehlo.dot_general %x, %up, contracting_dims = [2] x [0] : (tensor<2x?x8xbf16>, tensor<8x6xbf16>) -> tensor<2x?x6xf32> loc(#here)
    %s:2 = call @parts(%g) : (tensor<2x?x6xf32>) -> (tensor<2x?x6xf32>, tensor<2x?x6xf32>)
    %a = stablehlo.multiply %s#0, %s#1 : tensor<2x?x6xf32>
    %h = stablehlo.multiply %a, %u : tensor<2x?x6xf32>
    %r = stablehlo.convert %h : (tensor<2x?x6xf32>) -> tensor<2x?x6xbf16>
    return %r : tensor<2x?x6xbf16>
  }
  func.func private @parts(%v: tensor<2x?x6xf32>) -> (tensor<2x?x6xf32>, tensor<2x?x6xf32>) {
    %0 = stablehlo.logistic %v : tensor<2x?x6xf32>
    return %v, %0 : tensor<2x?x6xf32>, tensor<2x?x6xf32>
  }
}
#here = loc("mlp.py":3:7)
