// The middle 16x32 of the second of two padded images goes to a memory tile in 4x8 tiles.
// The pack reads through three views, and the loop around it folds into the same descriptor.
//
//   tcomp opt samples/view_chain.mlir --iree-amdaie-convert-to-dma
//   tcomp compile samples/view_chain.mlir --emit dma
//   tcomp check samples/view_chain.mlir

func.func @tile_image(%images: memref<1440xf32>, %tiles: memref<4x4x4x8xf32, 1>) {
  %both = memref.expand_shape %images [[0, 1, 2]] output_shape [2, 20, 36]
      : memref<1440xf32> into memref<2x20x36xf32>
  %image = memref.subview %both[1, 2, 2] [1, 16, 32] [1, 1, 1]
      : memref<2x20x36xf32> to memref<16x32xf32, strided<[36, 1], offset: 794>>
  scf.forall (%i) in (4) {
    %top = affine.apply affine_map<(d0) -> (d0 * 4)>(%i)
    %band = memref.subview %image[%top, 0] [4, 32] [1, 1]
        : memref<16x32xf32, strided<[36, 1], offset: 794>>
        to memref<4x32xf32, strided<[36, 1], offset: ?>>
    %row = memref.subview %tiles[%i, 0, 0, 0] [1, 4, 4, 8] [1, 1, 1, 1]
        : memref<4x4x4x8xf32, 1> to memref<1x4x4x8xf32, strided<[128, 32, 8, 1], offset: ?>, 1>
    linalg.pack %band inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %row
        : memref<4x32xf32, strided<[36, 1], offset: ?>>
        -> memref<1x4x4x8xf32, strided<[128, 32, 8, 1], offset: ?>, 1>
  }
  return
}
