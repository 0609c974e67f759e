// RUN: tcomp opt %s --linalg-fuse-elementwise-ops | filecheck %s

#all = affine_map<(i) -> (i)>
!t = tensor<8xf32>

// The exponential is returned too, so fusing would compute it twice.
// CHECK-LABEL: @another_use
// CHECK-NEXT:    %[[EXP:.+]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK:         linalg.generic {{.*}} ins(%[[EXP]] :
// CHECK-NEXT:    ^{{.+}}(%[[X:.+]]: f32, %{{.+}}: f32):
// CHECK-NEXT:      arith.negf %[[X]]
func.func @another_use(%x: !t, %out: !t) -> (!t, !t) {
  %0 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel"]}
      ins(%x : !t) outs(%out : !t) {
  ^bb0(%a: f32, %unused: f32):
    %exp = math.exp %a : f32
    linalg.yield %exp : f32
  } -> !t
  %1 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel"]}
      ins(%0 : !t) outs(%out : !t) {
  ^bb0(%a: f32, %unused: f32):
    %neg = arith.negf %a : f32
    linalg.yield %neg : f32
  } -> !t
  return %0, %1 : !t, !t
}
