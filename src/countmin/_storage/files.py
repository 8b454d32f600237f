"""Whole files in and out."""

import os
from typing import TypeAlias

from countmin._storage.format import PREFIX, check_prefix

Path: TypeAlias = str | os.PathLike[str]


def read_sketch(path: Path) -> bytearray:
    with open(os.fspath(path), "rb") as file:
        data = bytearray(file.read(PREFIX.size))
        _, size = check_prefix(data)  # before reading gigabytes of something else
        while len(data) <= size and (part := file.read(1 << 20)):
            data += part
    return data
