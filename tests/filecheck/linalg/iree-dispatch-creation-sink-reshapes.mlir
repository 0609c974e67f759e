// RUN: tcomp opt %s --iree-dispatch-creation-sink-reshapes | filecheck %s

#all = affine_map<(n, h, w, c) -> (n, h, w, c)>
#channel = affine_map<(n, h, w, c) -> (c)>
!matrix = tensor<6x8xf32>
!image = tensor<1x2x3x8xf32>

// The residual is collapsed to match, and the last collapse cancels the expansion.
// CHECK-DAG:   #[[$ALL:.+]] = affine_map<(d0, d1) -> (d0, d1)>
// CHECK-DAG:   #[[$CHANNEL:.+]] = affine_map<(d0, d1) -> (d1)>
// CHECK-LABEL: @scale_and_residual
// CHECK-NEXT:    %[[PRODUCT:.+]] = linalg.matmul
// CHECK-NEXT:    %[[RESIDUAL:.+]] = tensor.collapse_shape %arg4 {{.*}} into tensor<6x8xf32>
// CHECK:         %[[SUM:.+]] = linalg.generic {indexing_maps = [#[[$ALL]], #[[$CHANNEL]], #[[$ALL]], #[[$ALL]]]
// CHECK-SAME:      ins(%[[PRODUCT]], %arg3, %[[RESIDUAL]] :
// CHECK-NOT:     _shape
// CHECK:         return %[[SUM]]
func.func @scale_and_residual(%x: !matrix, %w: tensor<8x8xf32>, %start: !matrix,
                              %scale: tensor<8xf32>, %residual: !image) -> !matrix {
  %0 = linalg.matmul ins(%x, %w : !matrix, tensor<8x8xf32>) outs(%start : !matrix) -> !matrix
  %1 = tensor.expand_shape %0 [[0, 1, 2], [3]] output_shape [1, 2, 3, 8] : !matrix into !image
  %out = tensor.empty() : !image
  %2 = linalg.generic {indexing_maps = [#all, #channel, #all, #all],
                       iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%1, %scale, %residual : !image, tensor<8xf32>, !image) outs(%out : !image) {
  ^bb0(%a: f32, %b: f32, %c: f32, %unused: f32):
    %scaled = arith.mulf %a, %b : f32
    %sum = arith.addf %scaled, %c : f32
    linalg.yield %sum : f32
  } -> !image
  %3 = tensor.collapse_shape %2 [[0, 1, 2], [3]] : !image into !matrix
  return %3 : !matrix
}
