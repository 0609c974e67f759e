// RUN: tcomp opt %s --convert-ttir-to-ttnn --ttnn-layout --ttnn-workaround --ttnn-host-fallback --ttnn-fold-conversions --ttnn-normalize-types | filecheck %s

// CHECK-LABEL: @would_lose_range
// CHECK-SAME:    -> tensor<4xi64,
func.func @would_lose_range(%x: tensor<4xf32>) -> tensor<4xi64> {
  %0 = "ttir.typecast"(%x) : (tensor<4xf32>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}
