"""Runs a GPU kernel's own LLVM IR on the CPU, lane by lane, and refuses what a GPU might not run.

`translate` makes host code of the kernel, in which a lane is a coroutine. It stops at a *site*: an
instruction that involves other lanes. What happens often is native, in `routines` and `matrix`.
What involves several warps is Python, in `launch` and `hopper`. They share the records of `state`.
"""

from tcomp.runtime.devices.gpu.emulator.device import Emulator

__all__ = ["Emulator"]
