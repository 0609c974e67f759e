// RUN: tcomp opt %s --linalg-fuse-elementwise-ops | filecheck %s

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (j)>
!t = tensor<4x8xf32>

// The broadcast becomes a map, and the two scalar ops share a body.
// CHECK-DAG:   #[[$ALL:.+]] = affine_map<(d0, d1) -> (d0, d1)>
// CHECK-DAG:   #[[$ROW:.+]] = affine_map<(d0, d1) -> (d1)>
// CHECK-LABEL: @chain
// CHECK-NEXT:    %[[FUSED:.+]] = linalg.generic {indexing_maps = [#[[$ALL]], #[[$ROW]], #[[$ALL]]]
// CHECK-SAME:      ins(%arg0, %arg1 :
// CHECK-NEXT:    ^{{.+}}(%[[X:.+]]: f32, %[[BIAS:.+]]: f32, %{{.+}}: f32):
// CHECK-NEXT:      %[[DIFFERENCE:.+]] = arith.subf %[[X]], %[[BIAS]]
// CHECK-NEXT:      %[[EXP:.+]] = math.exp %[[DIFFERENCE]]
// CHECK-NEXT:      linalg.yield %[[EXP]]
// CHECK:         return %[[FUSED]]
func.func @chain(%x: !t, %bias: tensor<8xf32>, %out: !t) -> !t {
  %0 = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<8xf32>) outs(%out : !t) {
  ^bb0(%b: f32, %unused: f32):
    linalg.yield %b : f32
  } -> !t
  %1 = linalg.generic {indexing_maps = [#all, #all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %0 : !t, !t) outs(%out : !t) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %difference = arith.subf %a, %b : f32
    linalg.yield %difference : f32
  } -> !t
  %2 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%1 : !t) outs(%out : !t) {
  ^bb0(%a: f32, %unused: f32):
    %exp = math.exp %a : f32
    linalg.yield %exp : f32
  } -> !t
  return %2 : !t
}
