// RUN: tcomp opt %s --iree-amdaie-canonicalize-doubly-strided-op | filecheck %s

!fifo = !amdaie.logicalobjectfifo<memref<256xi32>>

// The target is transposed, and the source has gaps between its rows.
// CHECK: amdaie.dma_cpy_nd(%{{.+}}[0, 0] [4, 8] [1, 4], %{{.+}}[0, 0] [4, 8] [16, 1])
func.func @not_contiguous(%a: memref<256xi32>, %b: memref<256xi32>) {
  %to = amdaie.logicalobjectfifo.from_memref %b, {} : memref<256xi32> -> !fifo
  %from = amdaie.logicalobjectfifo.from_memref %a, {} : memref<256xi32> -> !fifo
  %0 = amdaie.dma_cpy_nd(%to[0, 0] [4, 8] [1, 4], %from[0, 0] [4, 8] [16, 1]) : (!fifo, !fifo)
  return
}
