// RUN: tcomp opt %s --memref-to-dma-pipeline | filecheck %s

!row = memref<1x8xi32, strided<[32, 1], offset: ?>>
!slot = memref<1x8xi32, strided<[8, 1], offset: ?>, 1>

// The views and the loop become one descriptor, whose target is contiguous.
// CHECK-LABEL: @gather_rows
// CHECK-DAG:     %[[FROM:.+]] = amdaie.logicalobjectfifo.from_memref %arg0
// CHECK-DAG:     %[[TO:.+]] = amdaie.logicalobjectfifo.from_memref %arg1
// CHECK:         amdaie.dma_cpy_nd(%[[TO]][0] [32] [1], %[[FROM]][0, 0] [4, 8] [32, 1])
// CHECK-NEXT:    return
func.func @gather_rows(%a: memref<4x32xi32>, %b: memref<4x8xi32, 1>) {
  scf.forall (%i) in (4) {
    %from = memref.subview %a[%i, 0] [1, 8] [1, 1] : memref<4x32xi32> to !row
    %to = memref.subview %b[%i, 0] [1, 8] [1, 1] : memref<4x8xi32, 1> to !slot
    memref.copy %from, %to : !row to !slot
  }
  return
}
