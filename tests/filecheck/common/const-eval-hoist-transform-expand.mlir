// RUN: tcomp opt %s --const-eval-hoist-transform=expand=true --const-eval-hoist-transform=expand=true | filecheck %s

!t = tensor<4xf32>
#each = affine_map<(i) -> (i)>

// The fill is done at load, and a second run of the pass finds nothing more to move.
// CHECK-LABEL: func.func private @main_const_eval_0(
// CHECK-NOT:     ttcore.load_cached
// CHECK:         linalg.fill
// CHECK-LABEL: func.func @main(
// CHECK-NEXT:    ttcore.load_cached(@main_const_eval_0, [])
// CHECK-NEXT:    %[[TWO:.+]] = arith.constant 2.0
// CHECK-NEXT:    linalg.generic
// CHECK:         arith.mulf %{{.+}}, %[[TWO]]
func.func @main(%x: !t) -> !t {
  %two = arith.constant 2.0 : f32
  %0 = tensor.empty() : !t
  %1 = linalg.fill ins(%two : f32) outs(%0 : !t) -> !t
  %2 = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : !t) outs(%1 : !t) {
  ^bb0(%in: f32, %out: f32):
    %3 = arith.mulf %in, %two : f32
    %4 = arith.addf %3, %out : f32
    linalg.yield %4 : f32
  } -> !t
  return %2 : !t
}
