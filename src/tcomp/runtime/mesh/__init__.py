"""Running one chip's program on every chip of a mesh.

As JAX's `vmap` would, we rewrite it as an ordinary program on stacks (see `layout.mesh`), which the
executors and the generated code run like any other. What is the same on every chip is computed and
held once, and the rest mostly in one call for all chips.

    collectives   what a chip receives in each, and from whom
    builder       the stacked program, as it is written
    rules         how an op runs for all chips at once
    stacking      the rewrite itself, with loops and branches
    kernels       those that only a stacked program has
    lockstep      chip by chip instead: for strict mode, and for chips that go separate ways
    watching      a stacked run, told to a watcher in the binary's own ops
    runner        from what callers pass to stacks, and back
"""
