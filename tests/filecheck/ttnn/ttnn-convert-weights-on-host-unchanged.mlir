// RUN: tcomp opt %s --ttnn-layout --ttnn-convert-weights-on-host | filecheck %s

#parameter = #ttcore.argument_type<parameter>
!wide = tensor<32x32xf32>
!t = tensor<32x32xbf16>

// CHECK-NOT:   system_memory
// CHECK-LABEL: @also_read_in_f32
func.func @also_read_in_f32(%w: !wide {ttcore.argument_type = #parameter}) -> (!t, !wide) {
  %0 = "ttnn.typecast"(%w) : (!wide) -> !t
  %1 = "ttnn.exp"(%w) : (!wide) -> !wide
  return %0, %1 : !t, !wide
}

// CHECK-LABEL: @not_a_weight
func.func @not_a_weight(%x: !wide) -> !t {
  %0 = "ttnn.typecast"(%x) : (!wide) -> !t
  return %0 : !t
}
