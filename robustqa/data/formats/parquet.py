"""Parquet files."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from robustqa.data.files.limits import require_size
from robustqa.data.tables.table import Record, Table
from robustqa.errors import reported_as


def _reading(path: Path) -> AbstractContextManager[None]:
    return reported_as(lambda cause: f"{path}: not a readable Parquet file ({cause})")


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with _reading(path), pyarrow.parquet.ParquetFile(path) as file:
        columns, groups = file.schema_arrow.names, map(file.metadata.row_group, range(file.num_row_groups))
        require_size(path, sum(group.total_byte_size for group in groups), decompressed=True)

    def records() -> Iterator[Record]:
        number = size = 0
        with _reading(path), pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(64):
                size += batch.nbytes  # a value that repeats is stored once, so the metadata can understate this
                require_size(path, size, decompressed=True)
                for cells in batch.to_pylist():
                    number += 1
                    yield Record(f"row {number}", cells)

    return Table(str(path), columns, records)
