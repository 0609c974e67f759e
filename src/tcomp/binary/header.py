"""The fixed start of a binary: what it is, how long it is, and a checksum of the rest."""

import struct

MAGIC = b"\x89TCB\r\n\x1a\n"
"""Like PNG's, it does not survive a transfer as text."""

FORMAT_VERSION = 2
"""Each format only adds fields to the one before, so one reader serves for all."""

ALIGNMENT = 64

PREFIX = struct.Struct("<8sII")
"""The magic, the format's version, and the CRC-32 of every byte after these."""

SIZES = struct.Struct("<QQ32x")
"""The length of the flatbuffer, and of the whole file."""

HEADER_SIZE = PREFIX.size + SIZES.size


def padding(size: int) -> int:
    return -size % ALIGNMENT
