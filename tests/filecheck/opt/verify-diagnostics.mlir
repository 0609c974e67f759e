// RUN: tcomp opt %s --split-input-file --verify-diagnostics | filecheck %s

"my.op"() : () -> () // expected-error {{; --allow-unregistered-dialect keeps}}

// -----

// expected-error@+2 {{my.op}}

my.op

// -----

my.op

// expected-error @-2 {{my.op}}

// -----

// Lines that expect something are passed over, and one error may meet several expectations.
// expected-error @below {{op 'my.op'}}
// expected-error @below {{is not}} expected-error @below {{supported}}
my.op
// expected-error @above {{not}}
// expected-error-re @above {{op '{{[a-z]{2}}}.{{op|po}}' is}}

// -----

// CHECK: @the_other_pieces_are_printed
func.func @the_other_pieces_are_printed() {
  return
}
