"""Plain tables, and the confidence intervals that they and the figures show."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_SMALL_SAMPLES = (12.7062, 4.3027, 3.1824, 2.7764)


def student_t(freedom: int) -> float:
    """The 97.5% quantile to three decimals, without the import of SciPy (Cornish and Fisher)."""
    if freedom <= len(_SMALL_SAMPLES):
        return _SMALL_SAMPLES[freedom - 1]
    return float(np.polyval([1.591, 2.5558, 2.8225, 2.3723, 1.959964], 1 / freedom))


def mean_and_margin(samples: np.ndarray) -> tuple[Any, Any]:
    """The mean over the first axis, and half the width of its 95% interval (0 for one sample)."""
    n, mean = len(samples), samples.mean(axis=0)
    if n == 1:
        return mean, mean * 0
    return mean, student_t(n - 1) * samples.std(axis=0, ddof=1) / math.sqrt(n)


def format_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """The first column is aligned left and the rest right."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells
    )
