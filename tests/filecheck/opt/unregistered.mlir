// RUN: tcomp opt %s -allow-unregistered-dialect --inline --cse --canonicalize --ttir-fusing -o %t
// RUN: tcomp opt %t --allow-unregistered-dialect | filecheck %s
// RUN: tcomp opt %s --allow-unregistered-dialect --ttir-to-ttnn-backend-pipeline \
// RUN:   | filecheck %s --check-prefix=LIVE

!t = tensor<4xf32>

// CHECK: "my.global"() {name = "g"} : () -> ()
"my.global"() {name = "g"} : () -> ()

// They may have effects, so none is merged with its like or erased, and nor is what they use.
// CHECK-LABEL: @effects
// CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%arg0)
// CHECK-NEXT:    "my.print"(%[[EXP]])
// CHECK-NEXT:    "my.print"(%[[EXP]])
// CHECK-NEXT:    return
func.func @effects(%x: !t) {
  %exp = "ttir.exp"(%x) : (!t) -> !t
  %dead = "ttir.neg"(%x) : (!t) -> !t
  %0 = "my.print"(%exp) : (!t) -> !t
  %1 = "my.print"(%exp) : (!t) -> !t
  return
}

// CHECK-LABEL: @regions_attributes_and_types
// CHECK-NEXT:    %[[EXP:.+]] = "ttir.exp"(%arg0)
// CHECK-NEXT:    %[[TOKEN:.+]] = "my.outer"() <{mode = #my.mode<fast>}> ({
// CHECK-NEXT:    ^{{.+}}(%[[STATE:.+]]: !my.state<3>):
// CHECK-NEXT:      "my.inner"(%[[STATE]], %[[EXP]]) : (!my.state<3>, tensor<4xf32>) -> ()
// CHECK-NEXT:    }) {note = #my.note} : () -> !my.token
// CHECK-NEXT:    "my.wait"(%[[TOKEN]]) : (!my.token) -> ()

// A use inside a region keeps a tensor alive.
// LIVE-LABEL: @regions_attributes_and_types
// LIVE:         %[[EXP:.+]] = "ttnn.exp"
// LIVE-NOT:     "ttnn.deallocate"(%[[EXP]])
// LIVE:         "my.inner"(%{{.+}}, %[[EXP]])
// LIVE:         "ttnn.deallocate"(%[[EXP]])
func.func @regions_attributes_and_types(%x: !t) {
  %exp = "ttir.exp"(%x) : (!t) -> !t
  %token = "my.outer"() <{mode = #my.mode<fast>}> ({
  ^bb0(%state: !my.state<3>):
    "my.inner"(%state, %exp) : (!my.state<3>, !t) -> ()
  }) {note = #my.note} : () -> !my.token
  "my.wait"(%token) : (!my.token) -> ()
  return
}

// CHECK-LABEL: @arguments(%arg0: !my.token, %arg1: i32)
func.func @arguments(%token: !my.token, %n: i32) {
  "my.wait"(%token, %n) : (!my.token, i32) -> ()
  return
}
