// RUN: tcomp opt %s --ttir-mark-presharded | filecheck %s

!t = tensor<4xf32>
#cut = #ttcore.shard_status<presharded>
#sum = #ttcore.reduce_type<sum>

module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x4>]>} {
  // A sum along one axis still differs along the other.
  // CHECK-LABEL: @sums
  // CHECK-SAME:    tcomp.presharded}) -> (tensor<4xf32> {tcomp.presharded}, tensor<4xf32>)
  func.func @sums(%x: !t {ttcore.shard_status = #cut}) -> (!t, !t) {
    %0 = "ttir.all_reduce"(%x) <{cluster_axis = 0 : ui32, reduce_type = #sum}> : (!t) -> !t
    %1 = "ttir.all_reduce"(%0) <{cluster_axis = 1 : ui32, reduce_type = #sum}> : (!t) -> !t
    return %0, %1 : !t, !t
  }

  // The chips that are sent nothing get zeros.
  // CHECK-LABEL: @zeros
  // CHECK-SAME:    (%arg0: tensor<4xf32>) -> (tensor<4xf32> {tcomp.presharded})
  func.func @zeros(%x: !t) -> !t {
    %0 = "ttir.collective_permute"(%x) <{source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}> : (!t) -> !t
    return %0 : !t
  }

  // What one program leaves in a state, another returns.
  // CHECK-LABEL: @reads
  // CHECK-SAME:    tensor<2x4x4xf32>, tcomp.presharded}) -> (tensor<4xf32> {tcomp.presharded},
  func.func @reads(%s: !t {tcomp.state = "s", tcomp.initial = dense<1.0> : !t}) -> (!t, !t {tcomp.state = "s"}) {
    %0 = "ttir.neg"(%s) : (!t) -> !t
    return %0, %s : !t, !t
  }

  func.func @writes(%s: !t {tcomp.state = "s"}, %x: !t {ttcore.shard_status = #cut}) -> (!t {tcomp.state = "s"}) {
    return %x : !t
  }
}
