// RUN: tcomp opt %s --amdaie-place-compute --split-input-file --verify-diagnostics

func.func @in_a_memory_tile(%a: memref<8xf32, 1>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @below {{but are in [1]; copy them there first}}
  linalg.fill ins(%zero : f32) outs(%a : memref<8xf32, 1>)
  return
}

// -----

func.func @across_memories(%host: memref<8xf32>, %core: memref<8xf32, 2>) {
  // expected-error @below {{but are in [0, 2]}}
  linalg.exp ins(%host : memref<8xf32>) outs(%core : memref<8xf32, 2>)
  return
}
