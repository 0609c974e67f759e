// One value against a matrix. Compare `--emit ttnn` with and without -O0: only -O0 repeats it.
func.func @main(%floor: tensor<1xf32>, %x: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %0 = stablehlo.broadcast_in_dim %floor, dims = [1] : (tensor<1xf32>) -> tensor<512x512xf32>
  %1 = stablehlo.maximum %0, %x : tensor<512x512xf32>
  return %1 : tensor<512x512xf32>
}
