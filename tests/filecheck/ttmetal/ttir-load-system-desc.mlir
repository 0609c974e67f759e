// RUN: tcomp opt %s --ttir-load-system-desc | filecheck %s --check-prefix=DEFAULT
// RUN: tcomp opt %s --ttir-load-system-desc=path=blackhole | filecheck %s --check-prefix=NAMED

// DEFAULT: module attributes {tcomp.device = {base = "wormhole"}}
// NAMED:   module attributes {tcomp.device = {base = "blackhole"}}
module {}
