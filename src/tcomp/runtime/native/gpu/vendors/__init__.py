"""What each vendor's threads can do, and the assembly that LLVM makes of their kernels."""
