"""What every source of rows offers, and the sources that Arrow reads."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastrl.storage.extra import library

BATCH_ROWS = 2**17


class Batch(NamedTuple):
    rows: np.ndarray  # positions below the header, from 0
    columns: list[Any]  # Arrow arrays


class Table:
    name: str
    header: list[str]
    delimiter: str | None = None

    def batches(self, positions: list[int]) -> Iterator[Batch]:
        """The columns at ``positions``, in row order."""
        raise NotImplementedError

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def fault(self, row: int, position: int, problem: str) -> ValueError:
        where = f"{self.place(int(row))}, column {self.header[position]!r}"
        return ValueError(f"{self.name}, {where}: {problem}")


def read_ahead(parts: Iterator[Any]) -> Iterator[Any]:
    """The same parts, each read on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = thread.submit(next, parts, None)
            yield part


class ArrowTable(Table):
    """``read`` turns a list of positions into record batches or tables of those columns."""

    def __init__(self, name: str, header: Any, read: Callable[[list[int]], Any]) -> None:
        self.name, self.header, self._read = name, [str(cell).strip() for cell in header], read

    def batches(self, positions: list[int]) -> Iterator[Batch]:
        pa, first = library("pyarrow"), 0
        with _arrow_errors(self.name):
            for piece in read_ahead(iter(self._read(positions))):
                piece.validate(full=True)
                for batch in pa.table(piece).to_batches(BATCH_ROWS):
                    if len(batch):
                        columns = [_plain(column) for column in batch.columns]
                        yield Batch(np.arange(first, first + len(batch)), columns)
                    first += len(batch)


def _plain(column: Any) -> Any:
    """The column as a type that Arrow's functions take."""
    pa = library("pyarrow")
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        cells = [cell if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.string())
    if column.type == pa.float16():
        return column.cast(pa.float32())
    if column.type in (pa.binary_view(), pa.large_binary()):
        return column.cast(pa.binary())
    text = (pa.string_view(), pa.large_string(), pa.null())
    return column.cast(pa.string()) if column.type in text else column


@contextlib.contextmanager
def _arrow_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (library("pyarrow").ArrowException, OSError) as error:
        raise ValueError(
            f"{name} is damaged, cut short or holds unreadable values ({error}); export it again"
        ) from None


def parquet_file(path: Path) -> Table:
    pa, parquet = library("pyarrow"), library("pyarrow.parquet")
    with _arrow_errors(str(path)):
        file = parquet.ParquetFile(pa.OSFile(bytes(path)), page_checksum_verification=True)
    header = file.schema_arrow.names

    def read(positions: list[int]) -> Iterator[Any]:
        names = [header[position] for position in positions]
        return (part.select(names) for part in file.iter_batches(BATCH_ROWS, columns=names))

    return ArrowTable(str(path), header, read)


def arrow_file(path: Path, streamed: bool) -> Table:
    pa = library("pyarrow")

    def reader() -> Any:
        return (pa.ipc.open_stream if streamed else pa.ipc.open_file)(pa.OSFile(bytes(path)))

    def read(positions: list[int]) -> Iterator[Any]:
        file = reader()
        parts = file if streamed else map(file.get_batch, range(file.num_record_batches))
        return (part.select(positions) for part in parts)

    with _arrow_errors(str(path)):
        return ArrowTable(str(path), reader().schema.names, read)


def data_frame(frame: Any) -> Table:
    pa, name = library("pyarrow"), "the data frame"
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)

        def column(position: int) -> Any:
            cells = frame.iloc[:, position]
            with contextlib.suppress(pa.ArrowException, OverflowError):
                if not pa.types.is_nested((array := pa.array(cells)).type):
                    return array
            return pa.array(cells.map(str, na_action="ignore"))  # mixed types, or tuples

        def read(positions: list[int]) -> list[Any]:
            return [pa.table([column(p) for p in positions], names=[str(p) for p in positions])]

        return ArrowTable(name, frame.columns, read)
    if not (hasattr(frame, "__arrow_c_stream__") or isinstance(frame, dict)):
        raise TypeError(
            f"cannot read a {type(frame).__name__}; pass a file's path, a pandas or Polars data "
            "frame, an Arrow table or a dict of columns"
        )
    with _arrow_errors(name):
        table = pa.table(frame)
    return ArrowTable(name, table.column_names, lambda positions: [table.select(positions)])
