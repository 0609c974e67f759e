// RUN: tcomp opt %s --ttnn-merge-batches | filecheck %s

!w = tensor<512x512xbf16>

!steps = tensor<32x1x512xbf16>
// CHECK-LABEL: @one_row_for_each_user
// CHECK-NEXT:    %[[X:.+]] = "ttnn.reshape"(%arg0) {{.*}} -> tensor<32x512xbf16>
// CHECK-NEXT:    "ttnn.matmul"(%[[X]], %arg1) {{.*}} -> tensor<32x512xbf16>
// CHECK-NEXT:    "ttnn.add"
// CHECK-NEXT:    "ttnn.matmul"
// CHECK-NEXT:    "ttnn.softmax"({{.*}}) <{dimension = 1 : si32
// CHECK-NEXT:    "ttnn.reshape"({{.*}} -> tensor<32x1x512xbf16>
// CHECK-NEXT:    return
func.func @one_row_for_each_user(%x: !steps, %w: !w) -> !steps {
  %0 = "ttnn.matmul"(%x, %w) : (!steps, !w) -> !steps
  %1 = "ttnn.add"(%0, %x) : (!steps, !steps) -> !steps
  %2 = "ttnn.matmul"(%1, %w) : (!steps, !w) -> !steps
  %3 = "ttnn.softmax"(%2) <{dimension = 2 : si32}> : (!steps) -> !steps
  return %3 : !steps
}

// What all users share is added before the batch is merged.
!prompts = tensor<4x64x512xbf16>
!positions = tensor<64x512xbf16>
// CHECK-LABEL: @whole_tiles
// CHECK-NEXT:    "ttnn.add"(%arg0, %arg1)
// CHECK-NEXT:    "ttnn.reshape"
// CHECK-NEXT:    "ttnn.matmul"({{.*}} -> tensor<256x512xbf16>
func.func @whole_tiles(%x: !prompts, %p: !positions, %w: !w) -> !prompts {
  %0 = "ttnn.add"(%x, %p) : (!prompts, !positions) -> !prompts
  %1 = "ttnn.matmul"(%0, %w) : (!prompts, !w) -> !prompts
  return %1 : !prompts
}

!batch = tensor<8x64x64xbf16>
// CHECK-LABEL: @rows_that_are_columns
// CHECK-NEXT:    "ttnn.permute"(%arg0)
// CHECK-NEXT:    "ttnn.reshape"
// CHECK-NEXT:    "ttnn.matmul"({{.*}} <{transpose_a = false, {{.*}} -> tensor<512x64xbf16>
func.func @rows_that_are_columns(%x: !batch, %w: tensor<64x64xbf16>) -> !batch {
  %0 = "ttnn.matmul"(%x, %w) <{transpose_a = true}> : (!batch, tensor<64x64xbf16>) -> !batch
  return %0 : !batch
}
