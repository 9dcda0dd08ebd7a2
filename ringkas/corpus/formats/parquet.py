"""Parquet. Only the columns that may hold a field are unpacked."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ringkas.corpus.article import Article
from ringkas.corpus.columns import Row, check_columns, ranked_columns, source_columns
from ringkas.corpus.formats import cms
from ringkas.corpus.formats.streams import (
    MAX_RECORD_BYTES,
    MAX_VALUES,
    Records,
    check_unpacked,
    too_long,
)
from ringkas.corpus.options import FIELDS, Options
from ringkas.corpus.records import VERBATIM, to_stored_record, with_detail_names
from ringkas.errors import UserError

_BATCH_BYTES = 2**27
_GROUP_CHARACTERS = 2**23


def read(stream: IO[Any], name: str, options: Options) -> Records:
    import pyarrow as pa

    try:
        yield from _records(stream, name, options)
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise UserError(
            f"{name}: Not a Parquet file that can be read ({str(error)[:100]!r}). Fetch or export "
            "it again."
        ) from None


def _records(stream: IO[Any], name: str, options: Options) -> Records:
    import pyarrow.parquet as pq

    packed = stream.seek(0, 2)
    file = pq.ParquetFile(
        stream,
        buffer_size=2**20,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",
    )
    names = tuple(file.schema_arrow.names)
    try:
        check_columns(names, options, True)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    used = {key for keys in ranked_columns(names, options).values() for key in keys}
    others = (VERBATIM, *cms.STATUS_COLUMNS, *(name for _, name in options.columns))
    used.update(key for name in others for key in source_columns(name, names))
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
                number += 1
                # A column that was not unpacked counts as filled.
                yield (
                    f"{name}, row {number}",
                    Row({key: columns[key][row] if key in columns else ... for key in names}),
                )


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


def write(articles: Iterable[Article], stream: IO[Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    image = pa.struct({"file": pa.string(), "caption": pa.string()})
    lists = {"keyphrases": pa.list_(pa.string()), "images": pa.list_(image)}
    lists |= dict.fromkeys(("new_keyphrases", "notes"), pa.list_(pa.string()))
    lists["keyphrase_scores"] = pa.list_(pa.float64())
    articles, details = with_detail_names(articles)
    columns = (*FIELDS, *details, VERBATIM)
    schema = pa.schema({column: lists.get(column, pa.string()) for column in columns})
    # With no dictionary, Snappy stays far below the ratio that the reader refuses.
    options = {"compression": "snappy", "use_dictionary": False, "write_page_checksum": True}
    written = 0

    def group_of(article: Article) -> int:
        nonlocal written
        written += len(article.article) + len(article.summary or "") + 500
        return written // _GROUP_CHARACTERS

    def row(article: Article) -> dict[str, Any]:
        record = to_stored_record(article).items()
        return {
            k: json.dumps(x, ensure_ascii=False) if isinstance(x, dict) else x for k, x in record
        }

    with pq.ParquetWriter(stream, schema, **options) as writer:
        for _, group in itertools.groupby(articles, group_of):
            writer.write_table(pa.Table.from_pylist(list(map(row, group)), schema))
