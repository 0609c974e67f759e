// RUN: tcomp opt %s --convert-linalg-to-aie | filecheck %s

!in = tensor<64x64xbf16>
!out = tensor<64x64xf32>

// The two matmuls are alike, and so share a design.
// CHECK-DAG:   aie.device(npu1) @[[$DESIGN:[a-z_0-9]+]]
// CHECK-DAG:   aie.core(
// CHECK-DAG:   linalg.matmul ins({{.*}} : memref<
// CHECK-DAG:   %[[AB:.+]] = aiex.launch @[[$DESIGN]](%arg0, %arg1)
// CHECK-DAG:   %[[BA:.+]] = aiex.launch @[[$DESIGN]](%arg1, %arg0)
// CHECK-DAG:   return %[[AB]], %[[BA]]
func.func @main(%a: !in, %b: !in) -> (!out, !out) {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !out
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !out) -> !out
  %0 = linalg.matmul ins(%a, %b : !in, !in) outs(%zeros : !out) -> !out
  %1 = linalg.matmul ins(%b, %a : !in, !in) outs(%zeros : !out) -> !out
  return %0, %1 : !out, !out
}
