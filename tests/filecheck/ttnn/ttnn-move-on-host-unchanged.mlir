// RUN: tcomp opt %s --ttnn-layout --ttnn-move-on-host=padding=1 | filecheck %s

// Rows of 63 take 64: over the budget, but too little to be worth the host's time.
// CHECK-LABEL: @nearly_whole_rows
// CHECK-NOT:     tcomp.host
func.func @nearly_whole_rows(%x: tensor<252x256xf32>) -> tensor<1024x63xf32> {
  %0 = "ttnn.reshape"(%x) <{shape = [1024 : i32, 63 : i32]}> : (tensor<252x256xf32>) -> tensor<1024x63xf32>
  return %0 : tensor<1024x63xf32>
}
