"""Parquet. Only the columns that may hold a field are unpacked."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from ringkas.corpus.columns import Row, check_columns, ranked_columns, source_columns
from ringkas.corpus.formats import cms
from ringkas.corpus.formats.streams import (
    MAX_RECORD_BYTES,
    MAX_VALUES,
    Records,
    at,
    check_unpacked,
    refusing_damage,
    too_long,
)
from ringkas.corpus.options import Options
from ringkas.corpus.records import VERBATIM

_BATCH_BYTES = 2**27
_GROUP_CHARACTERS = 2**23


def read(stream: IO[Any], name: str, options: Options) -> Records:
    import pyarrow.parquet as pq

    with refusing_damage(name, "a Parquet file"):
        file = pq.ParquetFile(
            stream,
            buffer_size=2**20,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",
        )
        names = tuple(file.schema_arrow.names)
        with at(name):
            check_columns(names, options, is_table=True)
        used = {key for keys in ranked_columns(names, options).values() for key in keys}
        others = (VERBATIM, *cms.STATUS_COLUMNS, *dict(options.columns).values())
        used.update(key for other in others for key in source_columns(other, names))
        unread = dict.fromkeys(names, ...)  # A column that was not unpacked counts as filled.
        for number, row in enumerate(_rows(stream, file, used, name), 1):
            yield f"{name}, row {number}", Row(unread | row)


def _rows(stream: IO[Any], file: Any, used: set[str], name: str) -> Iterator[dict[str, Any]]:
    """Yields the `used` columns of each row, unpacking no more at once than the limits allow."""
    packed = stream.seek(0, 2)
    leaves = [i for i, path in enumerate(file.reader.column_paths) if path[0] in used]
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chunks = [[group.column(leaf) for leaf in leaves] for group in groups]
    # Runs of equal values take no room in the file, and each value takes some in memory.
    sizes = [sum(c.total_uncompressed_size + 16 * c.num_values for c in each) for each in chunks]
    check_unpacked(sum(sizes), packed, name)

    number, unpacked = 0, 0
    for index, (group, size) in enumerate(zip(groups, sizes, strict=True)):
        values = sum(chunk.num_values for chunk in chunks[index])
        if size > group.num_rows * MAX_RECORD_BYTES or values > group.num_rows * MAX_VALUES:
            if not group.num_rows:
                continue
            raise too_long(f"{name}, row {number + 1}")
        size += sum(_repeated_texts(stream, file, index, leaves))
        check_unpacked(size, packed, name)
        # At worst, each row repeats all the text of its group.
        rows = min(max(_BATCH_BYTES // (size + 1), 1), 512)
        for batch in file.iter_batches(rows, [index], sorted(used), use_threads=False):
            check_unpacked(unpacked := unpacked + batch.nbytes, packed, name)
            if batch.nbytes > batch.num_rows * MAX_RECORD_BYTES:
                raise too_long(f"{name}, row {number + 1}")
            columns = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
            for row in range(batch.num_rows):
                yield {key: values[row] for key, values in columns.items()}
            number += batch.num_rows


def _values(column: Any) -> list[Any]:
    """Returns a column as Python values, whose times end at microseconds and at the year 9999."""
    import pyarrow as pa

    def in_microseconds(kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(in_microseconds(field.type)) for field in kind])
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return pa.large_list(in_microseconds(kind.value_type))
        if pa.types.is_timestamp(kind) and kind.unit == "ns":
            return pa.timestamp("us", kind.tz)
        return pa.time64("us") if pa.types.is_time64(kind) else kind

    try:
        return column.cast(in_microseconds(column.type), safe=False).to_pylist()
    except OverflowError:
        return column.cast(pa.string()).to_pylist()


def _repeated_texts(stream: IO[Any], file: Any, group: int, leaves: list[int]) -> Iterator[int]:
    """Yields the unpacked size of each dictionary-encoded list column, without unpacking it."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    for leaf in leaves:
        chunk = file.metadata.row_group(group).column(leaf)
        is_list = file.schema.column(leaf).max_repetition_level
        if is_list and chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY":
            coded = pq.ParquetFile(stream, metadata=file.metadata, read_dictionary=[leaf])
            for array in coded.reader.read_row_group(group, [leaf], False).column(0).chunks:
                while pa.types.is_nested(array.type):
                    array = array.field(0) if pa.types.is_struct(array.type) else array.values
                if pa.types.is_dictionary(array.type):
                    lengths = pc.binary_length(array.dictionary).take(array.indices)
                    yield pc.sum(lengths).as_py() or 0


def write(records: Iterable[dict[str, Any]], columns: Sequence[str], stream: IO[Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    image = pa.struct({"file": pa.string(), "caption": pa.string()})
    lists = {"keyphrases": pa.list_(pa.string()), "images": pa.list_(image)}
    lists |= dict.fromkeys(("new_keyphrases", "notes"), pa.list_(pa.string()))
    lists["keyphrase_scores"] = pa.list_(pa.float64())
    schema = pa.schema({column: lists.get(column, pa.string()) for column in columns})
    # With no dictionary, Snappy stays far below the ratio that the reader refuses.
    options = {"compression": "snappy", "use_dictionary": False, "write_page_checksum": True}
    written = 0

    def group_of(record: dict[str, Any]) -> int:
        nonlocal written
        written += len(record.get("article", "")) + len(record.get("summary", "")) + 500
        return written // _GROUP_CHARACTERS

    def cell(column: str, value: Any) -> Any:
        is_nested = isinstance(value, dict | list) and column not in lists
        return json.dumps(value, ensure_ascii=False) if is_nested else value

    with pq.ParquetWriter(stream, schema, **options) as writer:
        for _, group in itertools.groupby(records, group_of):
            rows = [{key: cell(key, value) for key, value in record.items()} for record in group]
            writer.write_table(pa.Table.from_pylist(rows, schema))
