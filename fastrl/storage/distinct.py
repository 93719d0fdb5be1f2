"""Finding the distinct cells of a column.

Arrow's own encoding is several times slower, and forgets between batches, so that Python would
meet every label again in each.
"""

from typing import Any

import numpy as np

from fastrl.kernels import interning
from fastrl.storage.extra import library

_FIRST_ROOM, _GROWTH, _SLOTS_PER_CELL = 2**12, 4, 4


class Distinct:
    """Numbers one column's cells by first appearance, batch after batch."""

    def __init__(self) -> None:
        self._size = 0
        self._slots = np.zeros(_SLOTS_PER_CELL * _FIRST_ROOM, interning.SLOT)
        self._firsts = np.zeros(_FIRST_ROOM, np.intp)
        self._starts, self._pool = np.zeros(_FIRST_ROOM + 1, np.uint64), np.empty(0, np.uint64)

    def number(self, column: Any) -> tuple[np.ndarray, np.ndarray]:
        """Where each cell not met before first appears, and every row's number."""
        offsets, words = _bytes_of(column)
        keys, numbers = np.empty(len(column), np.uint64), np.empty(len(column), np.intp)
        interning.make_keys(offsets, words, keys)
        used, most_added = int(self._starts[self._size]), len(words) // 8 + len(column)
        if used + most_added > len(self._pool):
            self._pool = _extended(self._pool[:used], 2 * (used + most_added))
        before, done = self._size, 0
        while True:
            table = self._slots, self._starts, self._pool, self._firsts
            self._size, done = interning.number_cells(
                offsets, words, keys, *table, numbers, self._size, done
            )
            if done == len(column):
                return self._firsts[before : self._size], numbers
            self._grow()

    def texts(self, column: Any) -> tuple[list[str], np.ndarray]:
        """Like ``number``, with the new cells as text, which is empty for a missing one."""
        firsts, numbers = self.number(column)
        if not len(firsts):
            return [], numbers
        pa, cells = library("pyarrow"), column.take(firsts)
        if cells.type == pa.float32():  # by way of text, so that 0.1 stays 0.1
            cells = cells.cast(pa.string()).cast(pa.float64())
        spelt = pa.types.is_integer, pa.types.is_date, pa.types.is_time, pa.types.is_timestamp
        if cells.type == pa.string() or any(is_kind(cells.type) for is_kind in spelt):
            return cells.cast(pa.string()).fill_null("").to_numpy(False).tolist(), numbers
        return list(map(_as_text, cells.to_pylist())), numbers

    def _grow(self) -> None:
        old, room = self._slots, _GROWTH * len(self._firsts)
        self._slots = np.zeros(_SLOTS_PER_CELL * room, interning.SLOT)
        interning.rehash(old, self._slots)
        self._firsts = _extended(self._firsts, room)
        self._starts = _extended(self._starts, room + 1)


def _extended(array: np.ndarray, size: int) -> np.ndarray:
    longer = np.empty(size, array.dtype)
    longer[: len(array)] = array
    return longer


def _bytes_of(column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The ``offsets`` and ``words`` of ``interning``. A missing cell has no bytes."""
    pa, size = library("pyarrow"), len(column)
    if column.type in (pa.string(), pa.binary()):
        column = column.fill_null("") if column.null_count else column
        offsets = np.frombuffer(column.buffers()[1], np.int32)[column.offset :][: size + 1]
        first = int(offsets[0])
        offsets = offsets - offsets[0]
    else:
        column = column.cast(pa.int8()) if column.type == pa.bool_() else column
        width = column.type.byte_width
        offsets = np.arange(0, (size + 1) * width, width)
        if column.null_count:
            offsets[1:] = np.cumsum(column.is_valid().to_numpy(False)) * width
            column = column.drop_null()
        first = column.offset * width
    data = np.frombuffer(column.buffers()[-1] or b"", np.uint8)[first : first + int(offsets[-1])]
    padded = _extended(data, len(data) + 8)
    return offsets, np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))


def _as_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return _spelt(value) if isinstance(value, bytes) else str(value)


def _spelt(cell: bytes) -> str:
    """Plain text as it is, and other bytes as escapes, so that no two cells read alike."""
    text = cell.decode(errors="backslashreplace")
    is_plain = text.isprintable() and text == text.strip() and r"\x" not in text
    return text if is_plain else "".join(rf"\x{byte:02x}" for byte in cell)
