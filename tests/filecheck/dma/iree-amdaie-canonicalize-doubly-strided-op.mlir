// RUN: tcomp opt %s --iree-amdaie-canonicalize-doubly-strided-op \
// RUN:   | filecheck %s --check-prefixes=CHECK,SPELT
// RUN: tcomp opt %s --iree-amdaie-canonicalize-doubly-strided-op=fold-single-dims \
// RUN:   | filecheck %s --check-prefixes=CHECK,FOLDED

!small = !amdaie.logicalobjectfifo<memref<32xi32, 1>>
!large = !amdaie.logicalobjectfifo<memref<256xi32>>

// CHECK-LABEL: @contiguous
// CHECK:         amdaie.dma_cpy_nd
// SPELT-SAME:      [0] [32] [1],
// FOLDED-SAME:     [] [] [],
// CHECK-SAME:      [64] [32] [1])
func.func @contiguous(%a: memref<256xi32>, %b: memref<32xi32, 1>) {
  %to = amdaie.logicalobjectfifo.from_memref %b, {} : memref<32xi32, 1> -> !small
  %from = amdaie.logicalobjectfifo.from_memref %a, {} : memref<256xi32> -> !large
  %0 = amdaie.dma_cpy_nd(%to[0, 0] [4, 8] [8, 1], %from[2, 0, 0] [1, 4, 8] [32, 8, 1])
      : (!small, !large)
  return
}
