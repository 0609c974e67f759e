// RUN: tcomp opt %s --ttir-verify-mesh --verify-diagnostics

module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x4>]>} {
  func.func @wrong_axis(%x: tensor<8x8xf32>) -> tensor<8x16xf32> {
    %0 = "ttir.all_gather"(%x) <{all_gather_dim = 1 : si32, cluster_axis = 0 : ui32}> : (tensor<8x8xf32>) -> tensor<8x16xf32>
    // expected-error @below {{in a group of 4 on the mesh 2x4, 8x8 gives 8x32, but it is declared 8x16}}
    %1 = "ttir.all_gather"(%x) <{all_gather_dim = 1 : si32, cluster_axis = 1 : ui32}> : (tensor<8x8xf32>) -> tensor<8x16xf32>
    return %1 : tensor<8x16xf32>
  }
}
