// RUN: tcomp opt %s --iree-amdaie-dma-loop-subsumption | filecheck %s

!fifo = !amdaie.logicalobjectfifo<memref<256xi32>>

// CHECK-LABEL: @not_linear
// CHECK:         scf.forall
// CHECK:           amdaie.dma_cpy_nd
// CHECK-NEXT:    }
func.func @not_linear(%a: memref<256xi32>, %b: memref<256xi32>) {
  %to = amdaie.logicalobjectfifo.from_memref %b, {} : memref<256xi32> -> !fifo
  %from = amdaie.logicalobjectfifo.from_memref %a, {} : memref<256xi32> -> !fifo
  scf.forall (%i) in (4) {
    %half = affine.apply affine_map<(i) -> (i floordiv 2)>(%i)
    %0 = amdaie.dma_cpy_nd(%to[%i, 0] [1, 8] [8, 1], %from[%half, 0] [1, 8] [8, 1]) : (!fifo, !fifo)
  }
  return
}

// CHECK-LABEL: @writes_an_element_twice
// CHECK:         scf.forall
// CHECK:           amdaie.dma_cpy_nd
// CHECK-NEXT:    }
func.func @writes_an_element_twice(%a: memref<256xi32>, %b: memref<256xi32>) {
  %to = amdaie.logicalobjectfifo.from_memref %b, {} : memref<256xi32> -> !fifo
  %from = amdaie.logicalobjectfifo.from_memref %a, {} : memref<256xi32> -> !fifo
  scf.forall (%i) in (4) {
    %0 = amdaie.dma_cpy_nd(%to[%i] [8] [1], %from[%i, 0] [1, 8] [8, 1]) : (!fifo, !fifo)
  }
  return
}
