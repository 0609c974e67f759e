// RUN: tcomp opt %s --iree-amdaie-convert-to-dma --amdaie-legalize-dma | filecheck %s

// A core's descriptor counts up to 16,383 words.
// CHECK-LABEL: @one_word_too_long
// CHECK:         scf.forall (%[[I:.+]]) in (2)
// CHECK-NEXT:      %[[HALF:.+]] = arith.constant 8192
// CHECK-NEXT:      %[[START:.+]] = arith.muli %[[I]], %[[HALF]]
// CHECK:           amdaie.dma_cpy_nd(%{{.+}}[%[[START]]] [8192] [1], %{{.+}}[%{{.+}}] [8192] [1])
func.func @one_word_too_long(%from: memref<16384xi32, 1>, %to: memref<16384xi32, 2>) {
  memref.copy %from, %to : memref<16384xi32, 1> to memref<16384xi32, 2>
  return
}
