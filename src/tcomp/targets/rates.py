"""How fast Tenstorrent's chips, their links and their host go.

A figure marked "Calibrated" was chosen to agree with timings that Tenstorrent has published, which
benchmarks/estimate.py compares with. One marked "Assumed" has no timing behind it.
"""

from dataclasses import dataclass, replace

from tcomp.targets.tenstorrent import Device

MICROSECOND = 1e-6
GB = 1e9


@dataclass(frozen=True)
class Rates:
    """Of one chip. Times are in seconds, and rates in bytes a second."""

    clock: float
    dram_channel: float
    """The peak of one channel: a product page's figure for the card, over its channels."""
    noc: int
    """The bytes that a core can send or receive in a cycle."""
    start: float
    """For a kernel that computes to set its unpackers and packer up. Calibrated."""
    link: float
    """One way over one link, by tt-metal's benchmark of line multicast with 4 KB packets."""
    links: int = 2
    """Between two neighbours, by the mesh descriptors of ttnn 0.81.1."""


_WORMHOLE = Rates(1e9, 288 * GB / 12, noc=32, start=2.2 * MICROSECOND, link=11.6 * GB)
_BLACKHOLE = Rates(1.35e9, 512 * GB / 8, noc=64, start=0.9 * MICROSECOND, link=23.5 * GB)
_RATES = {
    "wormhole": _WORMHOLE,
    "blackhole": _BLACKHOLE,
    "galaxy": replace(_WORMHOLE, dram_channel=336 * GB / 12, links=4),  # Its DRAM runs at 14 GT/s.
}


def rates_of(device: Device) -> Rates:
    return _RATES.get(device.name) or _RATES[device.chip]


PASS_CYCLES = 16
"""For one pass over a product of two tiles, by tt-metal's report GEMM_FLOPS."""
PASSES = {"lofi": 1, "hifi2": 2, "hifi3": 3, "hifi4": 4}
"""By math fidelity. Each pass takes more bits of the factors."""
UNPACKED_BYTES = 128
"""In a cycle, of the tile that a product waits for. Calibrated."""

# A core's cycles. Calibrated, but for the last two.
MATRIX_CYCLES = 75
"""To pass a tile through the matrix unit: to add it, say, or to turn it into rows."""
VECTOR_CYCLES = 280
"""For a simple function of a tile, on the vector unit."""
SERIES_CYCLES = 1850
"""For `exp` of a tile. Every other function that is approximated is taken to be as dear."""
NORM_CYCLES = 1150
"""For a tile of a norm or a softmax."""
ROW_CYCLES = 3000
"""To finish the statistics of a row of tiles."""
GROUP_NORM_CYCLES = 8000
"""For a tile of a group norm."""
PATCH_CYCLES = 90
"""To gather a tile of a convolution's patches."""
TAP_CYCLES = 34
"""To read one position of a pooling window, for up to four tiles of channels."""
PIPELINE_CYCLES = 1400
"""To fill and drain a matmul's pipeline."""
SCORE_CYCLES = 500
"""For the softmax of a tile of attention's scores. Assumed."""
SCALAR_CYCLES = 20
"""For one of its scalar processors to handle one element. Assumed."""

EXPOSED_SHARE = 0.35
"""Of the shorter of a matmul's arithmetic and traffic, what the longer leaves bare. Calibrated."""
DRAM_SHARE = 0.72
"""What an interleaved tensor gets of the peak. Calibrated."""
SHARDED_DRAM_SHARE = 0.84
"""And one whose shards are each read by the core nearest to them. Calibrated."""
READING_SHARE = 0.2
"""What a core gets of the NoC while all read pages from all over the chip. Calibrated."""
WRITING_SHARE = 0.13
"""And while all write them. Calibrated."""
MULTICAST_SHARE = 0.3
"""And while blocks pass between cores. Calibrated."""
ROUND_TRIP_CYCLES = 480
"""For a core that asks for a page and waits. Calibrated."""
REQUEST_CYCLES = 55
"""For one that asks for many and then waits. Calibrated."""

LAUNCH = 0.5 * MICROSECOND
"""The shortest kernels, which only move data. Calibrated."""
GAP = 0.7 * MICROSECOND
"""Between two ops of a trace. Calibrated."""

LINK_SHARE = 0.82
"""What a collective gets of a link's rate. Calibrated on Blackhole."""
RING_SHARE = 0.77
"""What a link keeps of its rate in a ring, by the same benchmark as `Rates.link`."""
HOP = 1.3 * MICROSECOND
"""For 4 KB from one chip to the next, by tt-metal's benchmark of latency on a T3000."""
HANDSHAKE = 8 * MICROSECOND
"""For the chips of a collective to meet, before and after. Calibrated."""

HOST_CALL = 10 * MICROSECOND
"""For Python to call numpy, or to start a transfer. Assumed, as are the three below."""
HOST_BYTES = 5 * GB
HOST_MULTIPLY_ADDS = 50e9
PCIE_BYTES = 10 * GB
