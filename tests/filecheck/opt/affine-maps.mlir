// RUN: tcomp opt %s -o %t
// RUN: tcomp opt %t | filecheck %s
// RUN: tcomp opt %s --mlir-print-local-scope | filecheck %s --check-prefix=LOCAL

// Each map is named once, in the order of first use, and what is printed reads back.
// CHECK:      #map = affine_map<(d0)[s0] -> (d0 * 32 + s0 - 1)>
// CHECK-NEXT: #map1 = affine_map<(d0) -> ((d0 * 2 + 1) floordiv 4 - d0 mod 3)>
// CHECK-NEXT: module
// CHECK:        affine.apply #map(%arg0)[%arg1]
// CHECK-NEXT:   affine.apply #map1(%arg0)
// CHECK-NEXT:   affine.apply #map(%arg1)[%arg0]

// LOCAL-NOT:  #map
// LOCAL:      affine.apply affine_map<(d0)[s0] -> (d0 * 32 + s0 - 1)>
#named = affine_map<(row)[start] -> (row * 32 + start - 1)>

func.func @maps(%i: index, %j: index) {
  %0 = affine.apply #named(%i)[%j]
  %1 = affine.apply affine_map<(i) -> ((i * 2 + 1) floordiv 4 - i mod 3)>(%i)
  %2 = affine.apply affine_map<(i)[j] -> (i * 32 + j - 1)>(%j)[%i]
  return
}
