// RUN: tcomp opt %s -allow-unregistered-dialect -split-input-file -verify-diagnostics

func.func @misspelt(%x: tensor<4xf32>) {
  // expected-error @below {{op 'ttir.expp' is not supported}}
  %0 = "ttir.expp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

// expected-error @below {{op 'func.funk' is not supported}}
"func.funk"() : () -> ()

// -----

// expected-error @below {{op 'my.op' is not supported: only in generic form}}
my.op with its own syntax

// -----

// expected-error @below {{op 'builtin.unregistered' is not supported}}
"builtin.unregistered"() : () -> ()

// -----

"my.loop"() ({
^again:
  "my.branch"()[^again] : () -> () // expected-error {{branches between blocks are not supported}}
}) : () -> ()
