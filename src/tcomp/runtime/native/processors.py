"""The vector instruction sets that code is generated for."""

from typing import NamedTuple


class Vectors(NamedTuple):
    name: str
    architecture: str
    """As a target triple starts."""
    features: tuple[str, ...]
    """What the processor must have, by LLVM's names."""
    lanes: int
    """f32 elements in a register."""
    registers: int
    cache: int
    """Bytes of second-level cache that a core can be expected to have."""


AVX2 = Vectors("avx2", "x86_64", ("avx2", "fma", "f16c"), 8, 16, 512 << 10)
AVX512 = Vectors(
    "avx512",
    "x86_64",
    (*AVX2.features, "avx512f", "avx512bw", "avx512dq", "avx512vl"),
    16,
    32,
    1 << 20,
)
NEON = Vectors("neon", "aarch64", (), 4, 32, 512 << 10)
"""Every 64-bit Arm processor has it."""

INSTRUCTION_SETS = {each.name: each for each in (AVX512, AVX2, NEON)}
"""The best first."""
