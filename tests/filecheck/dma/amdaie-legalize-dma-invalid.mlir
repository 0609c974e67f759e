// RUN: tcomp opt %s --iree-amdaie-convert-to-dma --amdaie-legalize-dma --split-input-file \
// RUN:   --verify-diagnostics

!odd = memref<8xi8, strided<[1], offset: 1>>

func.func @part_of_a_word(%a: memref<16xi8>, %to: memref<8xi8, 1>) {
  %from = memref.subview %a[1] [8] [1] : memref<16xi8> to !odd
  // expected-error @below {{word alignment}}
  memref.copy %from, %to : !odd to memref<8xi8, 1>
  return
}

// -----

!first = memref<8xi32, strided<[1]>, 1>
!later = memref<8xi32, strided<[1], offset: 4>, 1>

func.func @overlaps(%a: memref<16xi32, 1>) {
  %from = memref.subview %a[0] [8] [1] : memref<16xi32, 1> to !first
  %to = memref.subview %a[4] [8] [1] : memref<16xi32, 1> to !later
  // expected-error @below {{its source and target must not overlap}}
  memref.copy %from, %to : !first to !later
  return
}
