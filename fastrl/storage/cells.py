"""Turning columns of cells into numbers, flags and labels, or saying which cell is wrong."""

import re
import unicodedata
from collections.abc import Hashable
from typing import Any

import numpy as np

from fastrl.kernels.rows import MAX_REWARD
from fastrl.storage.distinct import Distinct
from fastrl.storage.extra import library
from fastrl.storage.table import Table

BLANK = -1
_FEW_SPELLINGS = 2**14
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n"), False)
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(?:\.0+)?")
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[%s]\d{3}$"


class Flags:
    """Reads one column, batch by batch."""

    def __init__(self, table: Table, position: int) -> None:
        self._table, self._position = table, position
        self._distinct, self._met = Distinct(), np.empty(0, bool)

    def read(self, rows: np.ndarray, column: Any) -> np.ndarray:
        texts, numbers = self._distinct.texts(column)
        flags = [_FLAGS.get(text.strip().lower()) for text in texts]
        if None in flags:
            wrong = flags.index(None)
            row = rows[np.argmax(numbers == len(self._met) + wrong)]
            problem = f"{_shown(texts[wrong])}; write true or false, or 1 or 0"
            raise self._table.fault(row, self._position, problem)
        self._met = np.append(self._met, np.array(flags, bool))
        return self._met.take(numbers)


def _shown(cell: Any) -> str:
    return "the cell is empty" if cell is None or not str(cell).strip() else f"found {cell!r:.60}"


class Numbers:
    """Reads one column, batch by batch; ``finish`` refuses it if its marks are ambiguous."""

    def __init__(
        self, table: Table, position: int, minus_infinity: bool = False, advice: str = ""
    ) -> None:
        self._table, self._position = table, position
        self._minus_infinity, self._advice = minus_infinity, advice
        self._first: dict[str, tuple[int, str]] = {}  # the first row and cell with each mark
        self._decimal = {"," if table.delimiter == ";" else "."}  # marks that are not for thousands
        self._distinct, self._met = Distinct(), np.empty(0)

    def read(self, rows: np.ndarray, column: Any) -> np.ndarray:
        """Each spelling is parsed once, until they prove too many for that to pay."""
        if column.type != library("pyarrow").string() or len(self._met) > _FEW_SPELLINGS:
            return self._read(rows, column)
        firsts, numbers = self._distinct.number(column)
        if len(firsts):
            self._met = np.append(self._met, self._read(rows[firsts], column.take(firsts)))
        return self._met.take(numbers)

    def _read(self, rows: np.ndarray, column: Any) -> np.ndarray:
        pa, cells = library("pyarrow"), column
        try:
            numbers = column.cast(pa.float64(), safe=False)
        except pa.ArrowInvalid:
            pc = library("pyarrow.compute")
            cells = pc.replace_substring(pc.utf8_trim_whitespace(column), "\N{MINUS SIGN}", "-")
            self._note(",", rows, cells)
            pointed = pc.replace_substring(cells, ",", ".")
            numeric = pc.match_substring_regex(pointed, _NUMBER)
            numbers = pc.if_else(numeric, pointed, None).cast(pa.float64())
        except pa.ArrowNotImplementedError:
            numbers = pa.nulls(len(column), pa.float64())
        values = numbers.to_numpy(zero_copy_only=False, writable=True)
        sound = np.abs(values) <= MAX_REWARD
        if self._minus_infinity:
            sound |= values == -np.inf
        if not sound.all():
            at = int(sound.argmin())
            problem = f"{_shown(column[at].as_py())}; write a plain finite number, such as -1.5"
            raise self._table.fault(rows[at], self._position, problem + self._advice)
        if column.type == pa.string():
            self._note(".", rows, cells)
        return values

    def _note(self, mark: str, rows: np.ndarray, cells: Any) -> None:
        if mark in self._first and mark in self._decimal:
            return
        pc = library("pyarrow.compute")
        marked = pc.match_substring(cells, mark)
        if marked.true_count:
            at = pc.index(marked, True).as_py()
            self._first.setdefault(mark, (rows[at], cells[at].as_py()))
            if marked.true_count > pc.match_substring_regex(cells, _THOUSANDS % mark).true_count:
                self._decimal.add(mark)

    def finish(self) -> None:
        for mark, (row, cell) in sorted(self._first.items()):
            if len(self._first) > 1 or mark not in self._decimal:
                problem = f"the {mark!r} in {cell!r} could mark decimals or thousands"
                if len(self._first) > 1:
                    problem += f", since the column also has {self._first['.'][1]!r}"
                usual = "comma" if self._table.delimiter == ";" else "point"
                remedy = f"write every number with a decimal {usual} and no thousands separator"
                raise self._table.fault(row, self._position, f"{problem}; {remedy}")


class Labels:
    """Gives each spelling a code when first seen, and settles what they stand for at the end."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._codes: dict[str, int] = {}
        self._met: dict[int, np.ndarray] = {}  # the codes of each column's distinct cells

    def __len__(self) -> int:
        return len(self._codes)

    def read(
        self,
        position: int,
        rows: np.ndarray,
        cells: tuple[list[str], np.ndarray],
        may_be_blank: Any = False,
    ) -> np.ndarray:
        """The codes of ``cells``, which come from the column's one ``Distinct``."""
        (texts, numbers), known = cells, self._codes
        new = [known.setdefault(text, len(known)) if text.strip() else BLANK for text in texts]
        met = np.append(self._met.get(position, np.empty(0, np.int32)), np.array(new, np.int32))
        self._met[position], coded = met, met.take(numbers)
        if BLANK in met and (wrong := (coded == BLANK) & ~np.asarray(may_be_blank)).any():
            raise self._table.fault(rows[wrong.argmax()], position, "the cell is empty; fill it in")
        return coded

    def settle(self) -> tuple[tuple[Hashable, ...], np.ndarray]:
        """The sorted labels, integers if all are whole numbers, and each code's among them."""
        spellings = list(self._codes)
        labels: list[Any] = [text.strip() for text in spellings]
        if all(map(_WHOLE.fullmatch, labels)):
            labels = [int(label.partition(".")[0]) for label in labels]
        elif len(set(labels)) < len(labels) and len(set(map(len, spellings))) == 1:
            labels = spellings  # of fixed width, like game boards, so their spaces carry meaning
        else:  # an accent is the same whether it is stored with its letter or after it
            composed = [unicodedata.normalize("NFC", label) for label in labels]
            labels = composed if len(set(composed)) < len(set(labels)) else labels
        positions = {label: position for position, label in enumerate(sorted(set(labels)))}
        return tuple(positions), np.array([positions[label] for label in labels], np.int64)
