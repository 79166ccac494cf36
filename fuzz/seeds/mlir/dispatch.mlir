#all = affine_map<(i, j) -> (i, j)>
!weights = !flow.dispatch.tensor<readonly:tensor<6x8xf16>>
hal.executable @linear {
  builtin.module {
    func.func @linear(%bias: memref<6xf32, strided<[2], offset: 1>>, %alpha: f32) {
      %c8 = arith.constant 8 : index
      %zero = arith.constant 0.0 : f32
      %count = hal.interface.constant.load[0] : i32
      %m = arith.index_castui %count : i32 to index
      %0 = hal.interface.binding.subspan binding(0) offset(%c8) : !flow.dispatch.tensor<readonly:?x8xf16>{%m}
      %1 = hal.interface.binding.subspan binding(1) : !weights
      %2 = hal.interface.binding.subspan binding(2) : !flow.dispatch.tensor<writeonly:?x6xf32>{%m}
      %a = flow.dispatch.tensor.load %0, offsets = [0, 0], sizes = [%m, 8], strides = [1, 1]
          : !flow.dispatch.tensor<readonly:?x8xf16>{%m} -> tensor<?x8xf16>
      %b = flow.dispatch.tensor.load %1, offsets = [0, 0], sizes = [6, 8], strides = [1, 1] : !weights -> tensor<6x8xf16>
      %empty = tensor.empty(%m) : tensor<?x6xf32>
      %init = linalg.broadcast ins(%bias : memref<6xf32>) outs(%empty : tensor<?x6xf32>) dimensions = [0]
      %sum = linalg.generic {indexing_maps = [affine_map<(i, k, j) -> (i, k)>, affine_map<(i, k, j) -> (j, k)>,
                                              affine_map<(i, k, j) -> (i, j)>],
                             iterator_types = ["parallel", "reduction", "parallel"]}
          ins(%a, %b : tensor<?x8xf16>, tensor<6x8xf16>) outs(%init : tensor<?x6xf32>) {
      ^bb0(%x: f16, %y: f16, %z: f32):
        %wide_x = arith.extf %x : f16 to f32
        %wide_y = arith.extf %y : f16 to f32
        %next = math.fma %wide_y, %wide_x, %z : f32
        linalg.yield %next : f32
      } -> tensor<?x6xf32>
      %leaky = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%sum : tensor<?x6xf32>) {
      ^bb0(%v: f32):
        %positive = arith.cmpf ogt, %v, %zero : f32
        %scaled = arith.mulf %v, %alpha fastmath<fast> : f32
        %chosen = arith.select %positive, %v, %scaled : f32
        linalg.yield %chosen : f32
      } -> tensor<?x6xf32>
      flow.dispatch.tensor.store %leaky, %2, offsets = [0, 0], sizes = [%m, 6], strides = [1, 1]
          : tensor<?x6xf32> -> !flow.dispatch.tensor<writeonly:?x6xf32>{%m}
      return
    }
  }
}
