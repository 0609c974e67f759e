// RUN: tcomp opt %s --ttir-isolate-layouts | filecheck %s

#l1 = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<32x32xf32, #ttcore.memory_space<l1>>>
!t = tensor<32x32xf32, #l1>

// CHECK-LABEL: @computes
// CHECK:         %[[X:.+]] = ttir.to_layout %arg0, {{.*}} -> tensor<32x32xf32>
// CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%[[X]]) : (tensor<32x32xf32>) -> tensor<32x32xf32>
// CHECK:         %[[BACK:.+]] = ttir.to_layout %[[EXP]], {{.*}} -> tensor<32x32xf32, #layout>
// CHECK-NEXT:    return %[[BACK]]
func.func @computes(%x: !t) -> !t {
  %0 = "ttir.exp"(%x) : (!t) -> !t
  return %0 : !t
}
