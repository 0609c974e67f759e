// RUN: tcomp opt %s --inline --verify-diagnostics

!t = tensor<4xf32>

// expected-error @below {{recursion is not supported, but @even calls @odd calls @even}}
func.func @even(%x: !t) -> !t {
  %0 = call @odd(%x) : (!t) -> !t
  return %0 : !t
}

func.func private @odd(%x: !t) -> !t {
  %0 = call @even(%x) : (!t) -> !t
  return %0 : !t
}
