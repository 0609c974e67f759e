// RUN: tcomp opt %s --ttnn-layout --ttnn-convert-weights-on-host | filecheck %s

#parameter = #ttcore.argument_type<parameter>
!wide = tensor<32x32xf32>
!t = tensor<32x32xbf16>

// CHECK-DAG: #[[$HOST:.+]] = #ttnn.ttnn_layout<{{.*}}f32, #system_memory>
// CHECK-DAG: #[[$DRAM:.+]] = #ttnn.ttnn_layout<{{.*}}bf16>, #dram>

// CHECK-LABEL: @only_read_in_bf16
// CHECK-SAME:    %arg0: tensor<32x32xbf16, #[[$DRAM]]>, %arg1: tensor<32x32xf32, #[[$HOST]]>
func.func @only_read_in_bf16(%x: !t, %w: !wide {ttcore.argument_type = #parameter}) -> !t {
  %0 = "ttnn.typecast"(%w) : (!wide) -> !t
  %1 = "ttnn.matmul"(%x, %0) : (!t, !t) -> !t
  return %1 : !t
}
