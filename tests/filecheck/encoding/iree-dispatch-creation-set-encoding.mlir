// RUN: tcomp opt %s --iree-dispatch-creation-set-encoding | filecheck %s

!lhs = tensor<100x40xf32>
!rhs = tensor<40x60xf32>
!acc = tensor<100x60xf32>

// CHECK-DAG:   #[[$LHS:.+]] = #iree_encoding.encoding<operand_index = 0{{.*}}iteration_sizes = [100, 60, 40]
// CHECK-DAG:   #[[$RHS:.+]] = #iree_encoding.encoding<operand_index = 1
// CHECK-DAG:   #[[$ACC:.+]] = #iree_encoding.encoding<operand_index = 2
// CHECK-LABEL: @matmul
// CHECK-NEXT:    %[[A:.+]] = iree_encoding.set_encoding %arg0 {{.*}} -> tensor<100x40xf32, #[[$LHS]]>
// CHECK-NEXT:    %[[B:.+]] = iree_encoding.set_encoding %arg1 {{.*}} -> tensor<40x60xf32, #[[$RHS]]>
// CHECK-NEXT:    %[[C:.+]] = iree_encoding.set_encoding %arg2 {{.*}} -> tensor<100x60xf32, #[[$ACC]]>
// CHECK-NEXT:    %[[SUM:.+]] = linalg.matmul ins(%[[A]], %[[B]] : {{.*}}) outs(%[[C]] :
// CHECK-NEXT:    %[[PLAIN:.+]] = iree_encoding.unset_encoding %[[SUM]]
// CHECK-NEXT:    return %[[PLAIN]]
func.func @matmul(%a: !lhs, %b: !rhs, %c: !acc) -> !acc {
  %0 = linalg.matmul ins(%a, %b : !lhs, !rhs) outs(%c : !acc) -> !acc
  return %0 : !acc
}
