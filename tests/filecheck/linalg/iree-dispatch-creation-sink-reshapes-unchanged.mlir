// RUN: tcomp opt %s --iree-dispatch-creation-sink-reshapes | filecheck %s

#all = affine_map<(n, r, c) -> (n, r, c)>
#gate = affine_map<(n, r, c) -> (n, c)>
!matrix = tensor<6x8xf32>
!batch = tensor<2x3x8xf32>

// The gate has one of the two loops that the matmul's rows stand for, so they cannot be joined.
// CHECK-LABEL: @gated
// CHECK:         %[[EXPANDED:.+]] = tensor.expand_shape
// CHECK-NEXT:    linalg.generic {{.*}} ins(%[[EXPANDED]], %arg3 :
func.func @gated(%x: !matrix, %w: tensor<8x8xf32>, %start: !matrix, %gate: tensor<2x8xf32>,
                 %out: !batch) -> !batch {
  %0 = linalg.matmul ins(%x, %w : !matrix, tensor<8x8xf32>) outs(%start : !matrix) -> !matrix
  %1 = tensor.expand_shape %0 [[0, 1], [2]] output_shape [2, 3, 8] : !matrix into !batch
  %2 = linalg.generic {indexing_maps = [#all, #gate, #all],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%1, %gate : !batch, tensor<2x8xf32>) outs(%out : !batch) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %product = arith.mulf %a, %b : f32
    linalg.yield %product : f32
  } -> !batch
  return %2 : !batch
}
