"""GPU kernels for a program's ops, from the same expressions and scalar functions as the CPU's.

    affine     indices as sums of digits, which is what says that a load can be wide
    fetches    the leaves of an expression, and how moving its elements changes them
    lowering   each op, as an expression
    schedule   which expressions are stored, and by which kernel
    kernels    loops and matmuls, as LLVM IR for one thread
    vendors    what NVIDIA's and AMD's threads can do
    partition  the program in segments, between the host's ops
    memory     the weights, and where each buffer lies
    state      what a session keeps on the device
    segment    running those on a `device`

Packing, padding and repacking are only arithmetic on indices, so they cost no kernel of their own
where one can take them in. Fusing changes no bit of a result.
"""
