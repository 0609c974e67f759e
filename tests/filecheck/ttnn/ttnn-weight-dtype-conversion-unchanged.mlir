// RUN: tcomp opt %s --ttnn-layout --ttnn-weight-dtype-conversion | filecheck %s

!t = tensor<32x32xbf16>

// CHECK-NOT:   bfp_bf
// CHECK-LABEL: @not_rounded
// CHECK-NEXT:    "ttnn.matmul"(%arg0, %arg1)
func.func @not_rounded(%x: !t, %w: !t {ttcore.argument_type = #ttcore.argument_type<parameter>}) -> !t {
  %0 = "ttnn.matmul"(%x, %w) : (!t, !t) -> !t
  return %0 : !t
}
