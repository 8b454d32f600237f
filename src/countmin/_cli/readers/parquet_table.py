"""Reads columns of a Parquet file with pyarrow, and turns their values into text."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from countmin._cli.readers.request import Request, Sink, place_of, unknown_column
from countmin._cli.readers.rows import Cells, Rows

BATCH_ROWS = 1 << 15
MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(file: IO[bytes], folders: Sequence[str], request: Request, sink: Sink) -> None:
    """`folders` lead from a table's own folder to this part. One named a=b is a column too."""
    sink.unit = "row"
    try:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        record = pa.struct(list(parquet.schema_arrow))
        constants = {
            unquote(name): unquote(value)
            for name, equals, value in (folder.partition("=") for folder in folders)
            if equals
        }
        columns: list[list[str] | str] = []
        for name in request.names(lambda name: _path_to(name, record) or name in constants):
            if not (path := _path_to(name, record)) and name not in constants:
                raise unknown_column(name, [*_names_in(record), *constants])
            columns.append(path or constants[name])
        read = {_stored_name(path, record) for path in columns if isinstance(path, list)}
        share = os.fstat(file.fileno()).st_size / max(parquet.metadata.num_rows, 1)
        for batch in parquet.iter_batches(BATCH_ROWS, columns=sorted(read), use_threads=False):
            sink.add(_rows(batch, columns, request.weight is not None))
            sink.advance(round(share * batch.num_rows))
        sink.finish_file()
    except pa.ArrowMemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or cut short"
        if isinstance(error, pa.ArrowNotImplementedError):
            reason = "it has a type or a compression that pyarrow does not support"
        raise ValueError(f"this cannot be read as Parquet: {reason}") from None


def _path_to(name: str, kind: Any) -> list[str]:
    """The fields, or keys of maps, that lead to a name. A field with a dot in it wins."""
    if pa.types.is_map(kind):
        return [name] if pa.types.is_string(kind.key_type) else []
    names = [field.name for field in kind] if pa.types.is_struct(kind) else []
    for cut in reversed([*(dot.start() for dot in re.finditer(r"\.", name)), len(name)]):
        places = place_of(name[:cut], names)
        if len(places) > 1:
            raise ValueError(f"there is more than one column {name[:cut]!r}")
        for place in places:
            if cut == len(name):
                return [names[place]]
            if rest := _path_to(name[cut + 1 :], kind[place].type):
                return [names[place], *rest]
    return []


def _names_in(kind: Any) -> Iterator[str]:
    for field in kind if pa.types.is_struct(kind) else ():
        yield field.name
        yield from (f"{field.name}.{name}" for name in _names_in(field.type))


def _stored_name(path: list[str], kind: Any) -> str:
    """What to read from the file: a map is read whole."""
    for step in path[:-1]:
        kind = kind[step].type
    return ".".join(path[:-1] if pa.types.is_map(kind) else path)


def _rows(batch: Any, columns: list[list[str] | str], weighted: bool) -> Iterator[Rows]:
    arrays = []
    for column in columns:
        if isinstance(column, str):
            array = pa.repeat(None if column == MISSING_PARTITION else column, batch.num_rows)
        else:
            array = batch.column(column[0])
            for step in column[1:]:
                is_map = pa.types.is_map(array.type)
                array = (
                    pc.map_lookup(array, step, "last")
                    if is_map
                    else pc.struct_field(array, [array.type.get_field_index(step)])
                )
        arrays.append(_as_text(array).cast(pa.large_binary()))
    yield Cells(arrays, weighted)


def _as_text(array: Any) -> Any:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _as_text(array.dictionary).take(array.indices)
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name != "arrow.uuid":
        return _as_text(array.storage)
    if "string" in str(kind).partition("<")[0] or "binary" in str(kind).partition("<")[0]:
        return array
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        # In UTC and with no zeros at the end, so that neither a zone nor a unit changes a key.
        zoned = getattr(kind, "tz", None)
        text = (array.cast(pa.timestamp(kind.unit)) if zoned else array).cast(pa.string())
        if kind.unit != "s":
            text = pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
        return pc.replace_substring_regex(text, "(.)$", r"\1+00") if zoned else text
    if pa.types.is_primitive(kind) and not pa.types.is_duration(kind):
        return array.cast(pa.large_string())
    return pa.array(map(_value_text, array.to_pylist()), pa.large_string())


def _value_text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | dict):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=_value_text)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    return str(value)
