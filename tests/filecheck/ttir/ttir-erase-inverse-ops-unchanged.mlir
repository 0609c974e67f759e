// RUN: tcomp opt %s --ttir-erase-inverse-ops | filecheck %s

!wide = tensor<4x8xf32>
!tall = tensor<8x4xf32>

// Moving the permute before the sum would make two of it.
// CHECK-LABEL: @no_gain
// CHECK-NEXT:    %[[SUM:.+]] = "ttir.add"(%arg0, %arg1)
// CHECK-NEXT:    %[[TRANSPOSED:.+]] = "ttir.permute"(%[[SUM]])
// CHECK-NEXT:    return %[[TRANSPOSED]]
func.func @no_gain(%x: !wide, %y: !wide) -> !tall {
  %0 = "ttir.add"(%x, %y) : (!wide, !wide) -> !wide
  %1 = "ttir.permute"(%0) <{permutation = array<i64: 1, 0>}> : (!wide) -> !tall
  return %1 : !tall
}
