// RUN: tcomp opt %s --convert-stablehlo-to-ttir | filecheck %s

// CHECK:      ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>
// CHECK-NEXT: @main(%arg0: tensor<4x8xf32> {tcomp.wanted = #ttir.sharding<1x2, 4x8, [0:2, 0:8], [2:4, 0:8]>})
// CHECK-NEXT:   %[[PART:.+]] = "ttir.shard"(%arg0) {{.*}} -> tensor<2x8xf32>
// CHECK-NEXT:   %[[SUM:.+]] = "ttir.all_reduce"(%[[PART]]) <{cluster_axis = 1 : ui32
// CHECK-NEXT:   %[[WHOLE:.+]] = "ttir.unshard"(%[[SUM]]) {{.*}} [0:2, 0:8], [0:2, 0:8]>
// CHECK-NEXT:   %[[CUT:.+]] = "ttir.sharding_constraint"(%[[WHOLE]]) {{.*}} [0:2, 0:4], [0:2, 4:8]>
// CHECK-NEXT:   return %[[CUT]]
module {
  sdy.mesh @mesh = <["x"=2]>
  func.func @main(%x: tensor<4x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<2x8xf32> {
    %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}, {}]>] out_shardings=[<@mesh, [{}, {}]>]
        manual_axes={"x"} (%part: tensor<2x8xf32>) {
      %sum = "stablehlo.all_reduce"(%part) <{replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, use_global_device_ids}> ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
      }) : (tensor<2x8xf32>) -> tensor<2x8xf32>
      sdy.return %sum : tensor<2x8xf32>
    } : (tensor<4x8xf32>) -> tensor<2x8xf32>
    %1 = sdy.sharding_constraint %0 <@mesh, [{}, {"x"}]> : tensor<2x8xf32>
    return %1 : tensor<2x8xf32>
  }
}
