// RUN: tcomp opt %s --amdaie-place-compute | filecheck %s

// CHECK-LABEL: @by_memory_space
// CHECK:         linalg.fill {tcomp.host = "its buffers are the host's"} {{.*}} outs(%arg0
// CHECK-NEXT:    linalg.fill ins({{.*}}) outs(%arg1
func.func @by_memory_space(%host: memref<8xf32>, %core: memref<8xf32, 2>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%host : memref<8xf32>)
  linalg.fill ins(%zero : f32) outs(%core : memref<8xf32, 2>)
  return
}
