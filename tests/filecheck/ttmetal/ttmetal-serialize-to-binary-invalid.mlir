// RUN: tcomp opt %s --ttmetal-serialize-to-binary=output=%t \
// RUN:   --allow-unregistered-dialect --split-input-file --verify-diagnostics

// expected-error @unknown {{needs --convert-ttir-to-ttmetal before it}}
func.func @still_ttir(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @unregistered() {
  // expected-error @below {{my.op: a binary cannot hold an op of an unknown dialect}}
  "my.op"() : () -> ()
  return
}
