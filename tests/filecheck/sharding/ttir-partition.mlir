// RUN: tcomp opt %s --ttir-partition | filecheck %s

module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
  // The left operand takes the weight's cut, and the bias is added once, after the sum.
  // CHECK-LABEL: @rows
  // CHECK-SAME:    %arg0: tensor<2x4xf32> {tcomp.sharding = #ttir.sharding<1x2, 2x8, [0:2, 0:4], [0:2, 4:8]>}
  // CHECK-NEXT:    %[[PART:.+]] = "ttir.matmul"(%arg0, %arg1) {{.*}} (tensor<2x4xf32>, tensor<4x3xf32>)
  // CHECK-NEXT:    %[[SUM:.+]] = "ttir.all_reduce"(%[[PART]])
  // CHECK-NEXT:    "ttir.add"(%[[SUM]], %arg2)
  func.func @rows(%x: tensor<2x8xf32>, %w: tensor<8x3xf32> {tcomp.wanted = #ttir.sharding<1x2, 8x3, [0:4, 0:3], [4:8, 0:3]>}, %b: tensor<3xf32>) -> tensor<2x3xf32> {
    %0 = "ttir.linear"(%x, %w, %b) : (tensor<2x8xf32>, tensor<8x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
    return %0 : tensor<2x3xf32>
  }

  // The second chip's padding must not win.
  // CHECK-LABEL: @uneven
  // CHECK-NEXT:    %[[HELD:.+]] = "ttir.sharded_constant"() <{value = dense<{{.*}}true, true{{.*}}true, false
  // CHECK-NEXT:    %[[LEAST:.+]] = "ttir.constant"() <{value = dense<0xFF800000>
  // CHECK-NEXT:    %[[MASKED:.+]] = "ttir.where"(%[[HELD]], %arg0, %[[LEAST]])
  // CHECK-NEXT:    %[[MAX:.+]] = "ttir.max"(%[[MASKED]])
  // CHECK-NEXT:    "ttir.all_reduce_extremum"(%[[MAX]])
  func.func @uneven(%x: tensor<3xf32> {tcomp.wanted = #ttir.sharding<1x2, 3, [0:2], [2:3]>}) -> tensor<1xf32> {
    %0 = "ttir.max"(%x) <{keep_dim = true}> : (tensor<3xf32>) -> tensor<1xf32>
    return %0 : tensor<1xf32>
  }

  // CHECK-LABEL: @whole_axis
  // CHECK-NEXT:    %[[ALL:.+]] = "ttir.all_gather"(%arg0)
  // CHECK-NEXT:    "ttir.cumsum"(%[[ALL]])
  func.func @whole_axis(%x: tensor<4xf32> {tcomp.wanted = #ttir.sharding<1x2, 4, [0:2], [2:4]>}) -> tensor<4xf32> {
    %0 = "ttir.cumsum"(%x) <{dim = 0 : i64}> : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}
