"""GPU kernels for a program's ops, from the same expressions and scalar functions as the CPU's."""
