"""The records that a kernel, the native routines and Python share. Every number is an i64."""

from enum import IntEnum, auto

import numpy as np

POISON = 0xFF
"""Fills memory that nothing has written. These bytes are a NaN in every float type."""

SHARED_BASE = 1024
"""The address of `@shared`. It is not 0, so a kernel that mistakes an offset for one fails."""

WIDEST = 1024
"""The most bytes that one instruction takes from a lane's registers, or gives to them."""

COPIES = 256
"""A lane's `cp.async` that can be in flight. One more makes the oldest land."""

TOKEN, TOKENS = 0x7FDA5000, 1024
"""The NaNs that stand for registers which a `wgmma` has yet to write."""

MBARRIER = 0x6D62_6172_7269_6500
"""What an mbarrier's bytes hold, plus the parity of its phase. So a store over one shows."""

EXITED, READY, FRESH, MIXED = 0, -1, -2, -3
"""A lane's `site` when it waits at none, and a warp's when its lanes differ."""


class Fault(IntEnum):
    GLOBAL_BOUNDS = auto()
    SHARED_BOUNDS = auto()
    MISALIGNED = auto()
    RACE = auto()
    DIVISION = auto()
    TRAP = auto()
    RUNAWAY = auto()


def _numbers(names: str) -> list[tuple[str, str]]:
    return [(name, "i8") for name in names.split()]


COPY = np.dtype(_numbers("destination source group site"))
"""A `cp.async` in flight. Its source is a checked address."""

LANE = np.dtype(
    [
        *_numbers("site frame block thread warp"),  # `frame` and `block` are addresses.
        *_numbers("trips"),  # That its loops may still make.
        *_numbers("fault fault_site fault_address"),
        *_numbers("issued landed groups"),  # Counts of its copies, and of their committed groups.
        *_numbers("wgmma_groups is_fenced"),  # The fence counts until the next wait.
        ("registers", "u1", WIDEST),  # A site's operands, end to end, and then its result.
        ("copies", COPY, COPIES),
    ]
)

LANE_ROUTINES = (
    *("fail", "in_global", "read_shared", "write_shared"),
    *("copy", "await_copies", "has_ended", "pin"),
)

BLOCK = np.dtype(
    [
        *_numbers("number kernel arguments"),
        *_numbers("buffers starts ends"),  # How many the arguments point into, and their bounds.
        *_numbers("shared shared_bytes"),
        *_numbers("writers readers"),  # For each shared byte, its warps since the last barrier.
        *_numbers("sums"),  # For each thread, what each token stands for.
        *_numbers("warp_routines"),  # For each site, what runs it for a whole warp, or 0.
        *_numbers(" ".join(LANE_ROUTINES)),
        ("sink", "u1", WIDEST),  # Where an access goes after it has been refused.
    ]
)
