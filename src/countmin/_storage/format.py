"""The records of the stored form, as docs/format.md specifies them."""

import os
import struct
from typing import TypeAlias

from countmin._engine.parameters import Parameters, SketchClass

Bytes: TypeAlias = bytes | bytearray | memoryview
Path: TypeAlias = str | os.PathLike[str]

MAGIC = b"COUNTMIN"
VERSION = 2
STEP = 1 << 18  # bytes read at a time

PREFIX = struct.Struct("<8sIIQ")  # magic, version, metadata size, size of the whole
PARAMETERS = struct.Struct("<BIBQBBIIqIqBB")  # in the order of Parameters
TIME = struct.Struct("<qqQ")  # now, since, dropped
TABLE = struct.Struct("<QQQQBB")  # total, slack, decays, cap drop, flags, stored cell size
CANDIDATES = struct.Struct("<QI")
CANDIDATE = struct.Struct("<QQBQI")
CHECKSUM = struct.Struct("<I")


def pack_parameters(parameters: Parameters) -> bytes:
    return PARAMETERS.pack(*parameters[:13])


def unpack_parameters(data: Bytes) -> Parameters:
    sketch_class, *fields = PARAMETERS.unpack(data)
    return Parameters(SketchClass(sketch_class), *fields)
