// RUN: tcomp opt %s --iree-amdaie-dma-loop-subsumption | filecheck %s

!fifo = !amdaie.logicalobjectfifo<memref<256xi32>>

// CHECK-LABEL: @row_by_row
// CHECK-NOT:     scf.forall
// CHECK:         amdaie.dma_cpy_nd(%{{.+}}[0] [32] [1], %{{.+}}[0, 0] [4, 8] [32, 1])
// CHECK-NEXT:    return
func.func @row_by_row(%a: memref<256xi32>, %b: memref<256xi32>) {
  %to = amdaie.logicalobjectfifo.from_memref %b, {} : memref<256xi32> -> !fifo
  %from = amdaie.logicalobjectfifo.from_memref %a, {} : memref<256xi32> -> !fifo
  scf.forall (%i) in (4) {
    %0 = amdaie.dma_cpy_nd(%to[%i, 0] [1, 8] [8, 1], %from[%i, 0] [1, 8] [32, 1]) : (!fifo, !fifo)
  }
  return
}
