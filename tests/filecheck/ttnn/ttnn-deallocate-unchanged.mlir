// RUN: tcomp opt %s --ttnn-layout --ttnn-deallocate | filecheck %s

#parameter = #ttcore.argument_type<parameter>
!t = tensor<4xf32>

// CHECK-LABEL: @results_and_weights
// CHECK-NEXT:    %[[SUM:.+]] = "ttnn.add"(%arg0, %arg1)
// CHECK-NEXT:    return %arg0, %[[SUM]]
func.func @results_and_weights(%x: !t, %w: !t {ttcore.argument_type = #parameter}) -> (!t, !t) {
  %0 = "ttnn.add"(%x, %w) : (!t, !t) -> !t
  return %x, %0 : !t, !t
}
