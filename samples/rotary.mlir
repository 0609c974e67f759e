// A rotary embedding as PyTorch models often spell it: the last axis becomes pairs, and each pair
// is multiplied by a 2x2 matrix. Tiled as written, every pair takes a whole 32x32 tile.
func.func @rotate(%x: tensor<1x4096x5x128xf32>, %turn: tensor<1x4096x1x64x2x2xf32>) -> tensor<1x4096x5x128xf32> {
  %0 = "ttir.reshape"(%x) <{shape = [1 : i32, 4096 : i32, 5 : i32, 64 : i32, 1 : i32, 2 : i32]}> : (tensor<1x4096x5x128xf32>) -> tensor<1x4096x5x64x1x2xf32>
  %1 = "ttir.multiply"(%0, %turn) : (tensor<1x4096x5x64x1x2xf32>, tensor<1x4096x1x64x2x2xf32>) -> tensor<1x4096x5x64x2x2xf32>
  %2 = "ttir.sum"(%1) <{dim_arg = [5 : i32], keep_dim = false}> : (tensor<1x4096x5x64x2x2xf32>) -> tensor<1x4096x5x64x2xf32>
  %3 = "ttir.reshape"(%2) <{shape = [1 : i32, 4096 : i32, 5 : i32, 128 : i32]}> : (tensor<1x4096x5x64x2xf32>) -> tensor<1x4096x5x128xf32>
  return %3 : tensor<1x4096x5x128xf32>
}
