"""Checks of plain arguments, and of whether a job fits in memory."""

import contextlib
import math
import numbers
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

_ALWAYS_FITS = 2**26


class TooLargeError(MemoryError, ValueError):
    """A job was refused before it allocated."""


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def whole_number(name: str, value: Any, least: int = 1, most: float = 2**62) -> int:
    """``value`` as an int; a float such as 1e6 is accepted if it is whole."""
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; pass a whole number")
    if not (least <= value <= most and value == math.floor(value)):  # type: ignore[operator]
        limits = f"from {least} to {int(most):,}" if value > most else f"of at least {least}"  # type: ignore[operator]
        raise ValueError(f"{name} is {value}; pass a whole number {limits}")
    return int(value)  # type: ignore[call-overload]


def real_number(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, strict: bool = False
) -> float:
    """``value`` as a finite float within the limits, which ``strict`` excludes."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; pass a number")
    number = float(value)
    if not (
        math.isfinite(number) and (least < number < most if strict else least <= number <= most)
    ):
        limits = [f"{'above' if strict else 'at least'} {least:g}"] * math.isfinite(least)
        limits += [f"{'below' if strict else 'at most'} {most:g}"] * math.isfinite(most)
        raise ValueError(f"{name} is {value}; pass a finite number {' and '.join(limits)}".strip())
    return number


def interval(name: str, value: Any) -> tuple[float, float]:
    try:
        low, high = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} is {value!r}; pass a pair (low, high)") from None
    low, high = real_number(f"{name}[0]", low), real_number(f"{name}[1]", high)
    if low > high:
        raise ValueError(f"{name} is ({low:g}, {high:g}); put the lower bound first")
    return low, high


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    value = _plain(value)
    if not any(type(choice) is type(value) and choice == value for choice in choices):
        raise ValueError(f"{name} is {value!r}; pass one of {', '.join(map(repr, choices))}")
    return value


def whole_seed(seed: Any, name: str = "seed") -> int:
    return whole_number(name, seed, 0, 2**63 - 1)


def seed_or_entropy(seed: Any) -> int:
    return secrets.randbits(62) if seed is None else whole_seed(seed)


def real_array(name: str, values: Any) -> np.ndarray:
    """``values`` as float64, copied only if need be."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
        problem = f"it holds {array.dtype}"
    except (TypeError, ValueError) as error:
        problem = str(error)
    raise TypeError(f"{name} must be a rectangular array of real numbers: {problem}")


def integer_array(name: str, values: Any) -> np.ndarray:
    """``values`` as int32 or int64; floats are accepted if they are whole."""
    array = np.asarray(values)
    if array.dtype in (np.int32, np.int64):
        return array
    numbers = real_array(name, array)
    wrong = np.flatnonzero((numbers != np.floor(numbers)) | (np.abs(numbers) > 2.0**62))
    if wrong.size:
        found = array.flat[wrong[0]]
        raise ValueError(f"{name}[{wrong[0]}] is {found}; pass whole numbers that count from 0")
    return array.astype(np.int64)


def boolean_array(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype != bool:
        numbers = real_array(name, array)
        wrong = np.flatnonzero((numbers != 0) & (numbers != 1))
        if wrong.size:
            raise ValueError(f"{name}[{wrong[0]}] is {array.flat[wrong[0]]}; pass booleans")
    return array.astype(bool, copy=False)


def columns(**arrays: np.ndarray | None) -> list[Any]:
    """The arrays as contiguous columns of one length; a single value fills its column."""
    given = {name: array for name, array in arrays.items() if array is not None}
    shapes = {array.shape for array in given.values()} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        found = ", ".join(f"{name} {array.shape}" for name, array in given.items())
        raise ValueError(f"the columns have shapes {found}; pass flat arrays of one length")
    shape = shapes.pop() if shapes else (1,)
    return [
        a if a is None else np.ascontiguousarray(a) if a.shape else np.full(shape, a)
        for a in arrays.values()
    ]


def available_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # a container's limit, if there is one
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return int(free)


def format_bytes(size: float) -> str:
    power = min(int(math.log10(max(size, 1))) // 3, 5)
    return f"{size / 1000**power:,.1f} {('bytes', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def require_memory(size: float, job: str, remedy: str) -> None:
    if size > _ALWAYS_FITS and size > (free := available_memory()):
        raise TooLargeError(
            f"{job} would need {format_bytes(size)} of memory, and {format_bytes(free)} is "
            f"available; {remedy}"
        )
