// RUN: tcomp opt %s --ttir-to-ttmetal-pipeline | filecheck %s

#l1 = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<32x32xf32, #ttcore.memory_space<l1>>>
!t = tensor<32x32xf32, #l1>

// CHECK-LABEL: @the_host_computes
// CHECK:         %[[X:.+]] = "ttmetal.host_read"(%arg0)
// CHECK:         %[[EXP:.+]] = "ttnn.exp"(%[[X]]) {tcomp.host = "ttmetal only moves data"}
// CHECK:         %[[BACK:.+]] = "ttmetal.host_write"(%[[EXP]],
// CHECK-NEXT:    return %[[BACK]]
func.func @the_host_computes(%x: !t) -> !t {
  %0 = "ttir.exp"(%x) : (!t) -> !t
  return %0 : !t
}
