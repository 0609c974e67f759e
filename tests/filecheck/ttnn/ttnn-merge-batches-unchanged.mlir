// RUN: tcomp opt %s --ttnn-merge-batches | filecheck %s

// CHECK-NOT: ttnn.reshape

// Moving each row to another tile would take longer than reading small weights again.
!ragged = tensor<2x197x64xbf16>
func.func @ragged(%x: !ragged, %w: tensor<64x64xbf16>) -> !ragged {
  %0 = "ttnn.matmul"(%x, %w) : (!ragged, tensor<64x64xbf16>) -> !ragged
  return %0 : !ragged
}

!batch = tensor<8x64x64xbf16>
func.func @weights_of_its_own_for_each(%x: !batch, %w: !batch) -> !batch {
  %0 = "ttnn.matmul"(%x, %w) : (!batch, !batch) -> !batch
  return %0 : !batch
}
