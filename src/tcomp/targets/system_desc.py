"""tt-mlir's system descriptors: a `.ttsys` file, or the text of a `#ttcore.system_desc`.

Both hold a record for each kind of chip, and the chips of the system as indices into those.
"""

import re
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from flatbuffers import number_types, util
from flatbuffers.table import Table

from tcomp.core.errors import Error
from tcomp.targets.tenstorrent import RUNTIME_L1_SMALL


class Chip(NamedTuple):
    arch: str
    """As tt-mlir spells it."""
    figures: dict[str, Any]
    """By the names that a `Device` has for them. Those of 2024 lack some."""


_RENAMED = {
    "l1_size": "l1_size",
    "l1_unreserved_base": "l1_base",
    "noc_l1_address_align_bytes": "l1_alignment",
    "num_dram_channels": "dram_channels",
    "dram_unreserved_base": "dram_base",
    "dram_unreserved_end": "dram_end",
    "noc_dram_address_align_bytes": "dram_alignment",
}
_LEAST_FIRMWARE = 96 * 1024
"""The L1 below the base of a real chip: recorded descriptors have 99 to 110 KiB."""


def _chip(arch: str, grid: tuple[int, ...], fields: Mapping[str, int]) -> Chip:
    figures = {ours: fields[theirs] for theirs, ours in _RENAMED.items() if theirs in fields}
    if channel := fields.get("dram_channel_size"):
        figures["dram_end"] = min(figures.get("dram_end", channel), channel)
    # Since late 2026 the base has the runtime's L1-small added to it, which must not count twice.
    if figures.get("l1_base", 0) >= _LEAST_FIRMWARE + RUNTIME_L1_SMALL:
        figures["l1_base"] -= RUNTIME_L1_SMALL
    return Chip(arch, {"grid": grid, **figures})


def chips_in_text(text: str) -> list[Chip]:
    """Fields are found by name, since they have come and gone.

    >>> chips_in_text("[{arch = <blackhole>, grid = 10x13, l1_size = 1572864}], [0], [1 : i32]")
    [Chip(arch='blackhole', figures={'grid': (10, 13), 'l1_size': 1572864})]
    """
    kinds = []
    for record in re.split(r"\barch\s*=", text)[1:]:
        arch = re.match(r"[^<,]*<\s*(\w+)", record)
        grid = re.search(r"\bgrid\s*=\s*<?(\d{1,20})\s*x\s*(\d{1,20})", record)
        if not (arch and grid):
            raise Error("each chip of a system descriptor needs an arch and a grid")
        fields = {key: int(value) for key, value in re.findall(r"(\w+)\s*=\s*(-?\d{1,20})", record)}
        kinds.append(_chip(arch[1], (int(grid[1]), int(grid[2])), fields))
    listed = re.search(r"\}\s*\]\s*,\s*\[([\d\s,]+)\]", text)
    return _listed(kinds, list(map(int, re.findall(r"\d{1,20}", listed[1]))) if listed else [])


def _listed(kinds: list[Chip], indices: list[int]) -> list[Chip]:
    if not indices or max(indices) >= len(kinds):
        raise Error(
            f"the system descriptor lists the chips {indices[:32]}, and describes {len(kinds)}"
        )
    return [kinds[index] for index in indices]


# A field's number is its place in its table, in include/ttmlir/Target/Common/system_desc.fbs and
# types.fbs. These have stood since the root gained `schema_hash`, on 9 June 2025.
_SYSTEM_DESC = 4
_CHIP_DESCS, _CHIP_DESC_INDICES = 1, 2
_ARCH, _GRID_SIZE, _DRAM_GRID_SIZE = 0, 1, 19
_U32, _U64 = number_types.Uint32Flags, number_types.Uint64Flags
_SCALARS = {
    "l1_size": (3, _U64),
    "num_dram_channels": (4, _U32),
    "dram_channel_size": (5, _U64),
    "noc_l1_address_align_bytes": (6, _U32),
    "noc_dram_address_align_bytes": (8, _U32),
    "l1_unreserved_base": (9, _U32),
    "dram_unreserved_base": (11, _U32),
    "dram_unreserved_end": (12, _U32),
}
_PREFIX = 4
"""The size comes first."""


def is_ttsys(data: bytes) -> bool:
    return bool(util.BufferHasIdentifier(data, 0, b"TTSY", size_prefixed=True))


def chips_in_ttsys(data: bytes) -> list[Chip]:
    if not is_ttsys(data):
        raise Error("this is not a system descriptor, or its first bytes are damaged")
    if (size := util.GetSizePrefix(data, 0) + _PREFIX) > len(data):
        raise Error(f"the system descriptor is damaged: it has {len(data):,} bytes of {size:,}")
    try:
        root = _table_at(Table(data, 0), _PREFIX)
        if not (at := _field(root, _SYSTEM_DESC)):
            raise Error(
                "this system descriptor is from a tt-mlir older than June 2025, or damaged; "
                "make it again with: ttrt query --save-artifacts"
            )
        system = _table_at(root, at)
        kinds = [_read_chip(_table_at(system, at)) for at in _items(system, _CHIP_DESCS)]
        return _listed(kinds, [system.Get(_U32, at) for at in _items(system, _CHIP_DESC_INDICES)])
    except (struct.error, TypeError):  # The library has no verifier, and these are its objections.
        raise Error("the system descriptor is damaged: it points outside itself") from None


def _read_chip(table: Table) -> Chip:
    def scalar(number: int, kind: type) -> int:
        return int(table.Get(kind, at)) if (at := _field(table, number)) else 0

    fields = {name: scalar(*where) for name, where in _SCALARS.items()}
    at = _field(table, _GRID_SIZE)
    grid = (table.Get(_U32, at), table.Get(_U32, at + 4)) if at else ()
    # Grayskull left the enumeration in February 2026, and no field changed with it. Until the
    # next one came, only its figures tell a chip from the one that had its number.
    number, names = scalar(_ARCH, _U32), ["wormhole_b0", "blackhole", "quasar"]
    is_as_now = (fields["l1_size"] > 2**20, fields["noc_dram_address_align_bytes"] == 64)
    if not (_field(table, _DRAM_GRID_SIZE) or (number < len(is_as_now) and is_as_now[number])):
        names = ["grayskull", "wormhole_b0", "blackhole"]
    return _chip(names[number] if number < len(names) else f"number {number}", grid, fields)


def _field(table: Table, number: int) -> int:
    """Where a field is in the file, or 0 if it has its default."""
    offset = table.Offset(4 + 2 * number)
    return int(offset and table.Pos + offset)


def _table_at(parent: Table, pointer: int) -> Table:
    return Table(parent.Bytes, parent.Indirect(pointer))


def _items(table: Table, number: int) -> range:
    """Where the items of a vector are, if each takes 4 bytes."""
    if not (at := _field(table, number)):
        return range(0)
    start = table.Vector(at - table.Pos)
    return range(start, start + 4 * table.VectorLen(at - table.Pos), 4)
