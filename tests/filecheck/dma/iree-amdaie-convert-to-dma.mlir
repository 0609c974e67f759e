// RUN: tcomp opt %s --iree-amdaie-convert-to-dma | filecheck %s --check-prefixes=CHECK,PACK-SOURCE,UNPACK-SOURCE
// RUN: tcomp opt %s --iree-amdaie-convert-to-dma=pack-transpose-on-source=false \
// RUN:   | filecheck %s --check-prefixes=CHECK,PACK-TARGET,UNPACK-SOURCE
// RUN: tcomp opt %s --iree-amdaie-convert-to-dma=unpack-transpose-on-source=false \
// RUN:   | filecheck %s --check-prefixes=CHECK,PACK-SOURCE,UNPACK-TARGET

!plain = memref<6x20xi32>
!tiled = memref<4x3x2x5xi32, 1>

// The spelling is iree-amd-aie's: the target comes first.
// CHECK-LABEL: @copy
// CHECK-NEXT:    %[[TO:.+]] = amdaie.logicalobjectfifo.from_memref %arg1, {} : memref<8xi32, 1>
// CHECK-SAME:      -> !amdaie.logicalobjectfifo<memref<8xi32, 1>>
// CHECK-NEXT:    %[[FROM:.+]] = amdaie.logicalobjectfifo.from_memref %arg0, {} : memref<8xi32>
// CHECK-SAME:      -> !amdaie.logicalobjectfifo<memref<8xi32>>
// CHECK-NEXT:    = amdaie.dma_cpy_nd(%[[TO]][0] [8] [1], %[[FROM]][0] [8] [1])
// CHECK-SAME:      : (!amdaie.logicalobjectfifo<memref<8xi32, 1>>, !amdaie.logicalobjectfifo<memref<8xi32>>)
// CHECK-NEXT:    return
func.func @copy(%from: memref<8xi32>, %to: memref<8xi32, 1>) {
  linalg.copy ins(%from : memref<8xi32>) outs(%to : memref<8xi32, 1>)
  return
}

// Each option picks the side that is walked out of order.
// CHECK-LABEL: @pack
// CHECK:         amdaie.dma_cpy_nd
// PACK-SOURCE-SAME: [0, 0, 0, 0] [4, 3, 2, 5] [30, 10, 5, 1],
// PACK-SOURCE-SAME: [0, 0, 0, 0] [4, 3, 2, 5] [5, 40, 20, 1])
// PACK-TARGET-SAME: [0, 0, 0, 0] [3, 2, 4, 5] [10, 5, 30, 1],
// PACK-TARGET-SAME: [0, 0] [6, 20] [20, 1])
func.func @pack(%from: !plain, %to: !tiled) {
  linalg.pack %from outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 5]
      into %to : !plain -> !tiled
  return
}

// CHECK-LABEL: @unpack
// CHECK:         amdaie.dma_cpy_nd
// UNPACK-SOURCE-SAME: [0, 0] [6, 20] [20, 1],
// UNPACK-SOURCE-SAME: [0, 0, 0, 0] [3, 2, 4, 5] [10, 5, 30, 1])
// UNPACK-TARGET-SAME: [0, 0, 0, 0] [4, 3, 2, 5] [5, 40, 20, 1],
// UNPACK-TARGET-SAME: [0, 0, 0, 0] [4, 3, 2, 5] [30, 10, 5, 1])
func.func @unpack(%from: !tiled, %to: !plain) {
  linalg.unpack %from outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 5]
      into %to : !tiled -> !plain
  return
}
