// RUN: tcomp opt %s --memref-to-dma-pipeline=fallback=false --verify-diagnostics

func.func @needs_the_host(%a: memref<8xf32>, %b: memref<8xf32>) {
  // expected-error @below {{1 op would run on the host, and fallback is off}}
  linalg.exp ins(%a : memref<8xf32>) outs(%b : memref<8xf32>)
  return
}
