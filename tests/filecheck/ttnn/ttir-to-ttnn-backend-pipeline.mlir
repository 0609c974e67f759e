// RUN: tcomp opt %s --ttir-to-ttnn-backend-pipeline | filecheck %s
// RUN: tcomp opt %s --ttir-to-ttnn-backend-pipeline=enable-implicit-broadcast-folding-pass=false \
// RUN:   | filecheck %s --check-prefix=REPEATED

!column = tensor<32x1xf32>
!t = tensor<32x64xf32>

// CHECK:       #[[$TILES:.+]] = #ttnn.ttnn_layout<{{.*}}<1x2x!ttcore.tile<32x32, f32>, #dram>
// CHECK-LABEL: @main
// CHECK-NEXT:    %[[MAX:.+]] = "ttnn.maximum"(%arg0, %arg1) {{.*}} -> tensor<32x64xf32, #[[$TILES]]>
// CHECK-NEXT:    "ttnn.deallocate"(%arg0)
// CHECK-NEXT:    "ttnn.deallocate"(%arg1)
// CHECK-NEXT:    return %[[MAX]]

// REPEATED:      %[[FLOOR:.+]] = "ttnn.repeat"(%arg0)
// REPEATED:      "ttnn.maximum"(%[[FLOOR]], %arg1)
func.func @main(%floor: !column, %x: !t) -> !t {
  %0 = "ttir.broadcast"(%floor) <{broadcast_dimensions = array<i64: 1, 64>}> : (!column) -> !t
  %1 = "ttir.maximum"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}
