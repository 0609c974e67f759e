// RUN: tcomp opt %s --ttir-partition | filecheck %s

module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
  // What is written for each chip is not cut again.
  // CHECK-LABEL: @per_chip(%arg0: tensor<4xf32> {tcomp.presharded}) -> tensor<4xf32>
  // CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT:    %[[SUM:.+]] = "ttir.all_reduce"(%[[EXP]])
  // CHECK-NEXT:    return %[[SUM]]
  func.func @per_chip(%x: tensor<4xf32> {tcomp.presharded}) -> tensor<4xf32> {
    %0 = "ttir.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "ttir.all_reduce"(%0) <{cluster_axis = 1 : ui32, reduce_type = #ttcore.reduce_type<sum>}> : (tensor<4xf32>) -> tensor<4xf32>
    return %1 : tensor<4xf32>
  }

  // With no mark, every chip does all of the work.
  // CHECK-LABEL: @unmarked(%arg0: tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%arg0) : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK-NEXT:    return %[[EXP]]
  func.func @unmarked(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = "ttir.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
