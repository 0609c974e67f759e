// RUN: tcomp opt %s --ttir-load-system-desc=path=no-such-card.toml --verify-diagnostics

// expected-error @unknown {{cannot read}}
module {}
