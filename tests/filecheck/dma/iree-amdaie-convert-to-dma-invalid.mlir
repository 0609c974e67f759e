// RUN: tcomp opt %s --iree-amdaie-convert-to-dma --split-input-file --verify-diagnostics

!half = memref<8x8xi32, strided<[16, 1]>>

func.func @strided_argument(%from: !half, %to: memref<8x8xi32>) {
  // expected-error @below {{must be dense and at offset 0}}
  memref.copy %from, %to : !half to memref<8x8xi32>
  return
}

// -----

func.func @converts(%from: memref<8xi32>, %to: memref<8xf32>) {
  // expected-error @below {{'linalg.copy' op a DMA cannot convert i32 to f32}}
  linalg.copy ins(%from : memref<8xi32>) outs(%to : memref<8xf32>)
  return
}

// -----

func.func @drops_padding(%from: memref<3x16x3xi32>, %to: memref<8x16xi32>) {
  // expected-error @below {{the tile size 3 does not divide the tensor size 8}}
  linalg.unpack %from inner_dims_pos = [0] inner_tiles = [3] into %to
      : memref<3x16x3xi32> -> memref<8x16xi32>
  return
}

// -----

!rows = memref<4x16xi32, strided<[16, 1], offset: ?>>

func.func @leaves_its_buffer(%a: memref<8x16xi32>) {
  scf.forall (%i) in (6) {
    // expected-error @below {{indices 5 to 8 on axis 0}}
    %rows = memref.subview %a[%i, 0] [4, 16] [1, 1] : memref<8x16xi32> to !rows
  }
  return
}

// -----

!half = memref<8x8xi32, strided<[?, 1]>>

func.func @collapses_across_gaps(%a: memref<8x16xi32>) {
  %half = memref.subview %a[0, 0] [8, 8] [1, 1] : memref<8x16xi32> to !half
  // expected-error @below {{only contiguous axes can be collapsed}}
  %flat = memref.collapse_shape %half [[0, 1]] : !half into memref<64xi32>
  memref.copy %flat, %flat : memref<64xi32> to memref<64xi32>
  return
}
