// RUN: tcomp opt %s --ttnn-layout --ttnn-weight-dtype-conversion | filecheck %s

!t = tensor<32x32xbf16>

// CHECK-DAG: #[[$ON_HOST:.+]] = {{.*}}tile<32x32, bfp_bf8>, #system_memory>
// CHECK-DAG: #[[$IN_DRAM:.+]] = {{.*}}tile<32x32, bfp_bf8>, #dram>

// The host packs, and the matmul reads the packed tiles.
// CHECK-LABEL: @weight
// CHECK:         %[[PACKED:.+]] = "ttnn.typecast"{{.*}} -> tensor<{{.*}}, #[[$ON_HOST]]>
// CHECK-NEXT:    %[[SENT:.+]] = "ttnn.to_tensor_spec"(%[[PACKED]]) {{.*}}, #[[$IN_DRAM]]>
// CHECK-NEXT:    "ttnn.matmul"(%arg0, %[[SENT]])
func.func @weight(%x: !t, %w: !t) -> !t {
  %0 = "bfp.round"(%w) <{format = "bfp8", weight = "w"}> : (!t) -> !t
  %1 = "ttnn.matmul"(%x, %0) : (!t, !t) -> !t
  return %1 : !t
}
