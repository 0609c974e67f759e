// Two dense layers and a softmax. The weights are arguments, so `tcomp check` draws them.
func.func @mlp(%x: tensor<32x784xf32> {ttir.name = "x"},
               %w1: tensor<784x256xf32> {ttir.name = "w1"}, %b1: tensor<256xf32> {ttir.name = "b1"},
               %w2: tensor<256x10xf32> {ttir.name = "w2"}, %b2: tensor<10xf32> {ttir.name = "b2"})
    -> (tensor<32x10xf32> {ttir.name = "probabilities"}) {
  %0 = "ttir.linear"(%x, %w1, %b1) : (tensor<32x784xf32>, tensor<784x256xf32>, tensor<256xf32>) -> tensor<32x256xf32>
  %1 = "ttir.relu"(%0) : (tensor<32x256xf32>) -> tensor<32x256xf32>
  %2 = "ttir.linear"(%1, %w2, %b2) : (tensor<32x256xf32>, tensor<256x10xf32>, tensor<10xf32>) -> tensor<32x10xf32>
  %3 = "ttir.softmax"(%2) <{dimension = -1 : si32}> : (tensor<32x10xf32>) -> tensor<32x10xf32>
  return %3 : tensor<32x10xf32>
}
