// RUN: tcomp opt %s --ttir-implicit-device --verify-diagnostics

#l1 = #ttcore.metal_layout<(d0, d1) -> (d0, d1), undef, <1x1>, memref<32x32xf64, #ttcore.memory_space<l1>>>

// expected-error-re @below {{the device stores {{.+}}, not f64}}
func.func @no_such_type(%x: tensor<32x32xf64, #l1>) {
  return
}
